package protocol

import (
	"math/rand/v2"
	"regexp/syntax"
	"strings"
	"testing"
)

// unflag clears the flag that says how a tree's classes were written.
func unflag(tree *syntax.Regexp) *syntax.Regexp {
	if tree.Op == syntax.OpCharClass {
		tree.Flags &^= syntax.FoldCase
	}
	for _, part := range tree.Sub {
		unflag(part)
	}
	return tree
}

// parsesAlike fails unless Go's parser gives the same verdict with and without foldWideRanges,
// and the same tree if there are no alternatives to merge. It reports whether the expression is valid and was rewritten.
func parsesAlike(t *testing.T, expression string) bool {
	t.Helper()
	want, wantErr := syntax.Parse(expression, syntax.Perl)
	if accepted := isPattern(expression); accepted != (wantErr == nil) {
		t.Fatalf("%q: accepted is %v, and the parser says %v", expression, accepted, wantErr)
	}
	if wantErr != nil {
		return false
	}
	folded, _ := foldWideRanges(expression)
	if got, err := syntax.Parse(folded, syntax.Perl); err != nil || !strings.Contains(expression, "|") && !unflag(got).Equal(unflag(want)) {
		t.Fatalf("%q became %.200q, which parses to another tree (%v)", expression, folded, err)
	}
	return folded != expression
}

func TestWideRangesAreFoldedWhereverCaseIsIgnored(t *testing.T) {
	for expression, rewritten := range map[string]bool{
		`(?i)[B-\x{1E942}]+`: true, `(?si:a([^]B-\x{1E942}\pL[:^alpha:]k^]))`: true, `(?i)[^\x00-\x{10FFFE}]{2}`: true,
		`(?i)[[:B-\x{FFFF}]`: true, `(?i)[\x{D000}-\x{DFFF}\x00-\x{10FFFF}]`: true, `(?i)(?P<n>(?-i))[B-\x{FFF}]`: true,
		`(?i:a)[B-\x{FFF}]`: false, `(?i)(?-i)[B-\x{FFF}]`: false, `(?i)\Q[B-\x{FFF}]`: false, `(?i)\[B-\\x{FFF}]`: false,
		`(?i)[B-\x{FFF}]{1000}|b`: true, `(?i)[B-\x{FFF}]{1000}|` + strings.Repeat("b", 1000): false,
		`(?i)[B-\x{FFF}]|` + strings.Repeat("(", 900) + strings.Repeat(")", 900): false,
		`(?i)[a-z]`: false, `(?i)[B-\x{FFF}`: false, `(?i)[[:B-\x{FFF}]:]`: false, `(?i)[B-\x{FFF}[:alpha:]`: false,
	} {
		if got := parsesAlike(t, expression); got != rewritten {
			t.Errorf("%q: valid and rewritten is %v", expression, got)
		}
	}
}

func TestFoldingWideRangesChangesNoVerdict(t *testing.T) {
	inside := strings.Fields(`B-\x{250} \x{17F}-\x{3C2} a-ӿ \x00-\xFF \101-ɐ ] ^ - [ [: :] : [:alpha:] [:^upper:] [:no:] \d \W \p{Lu} \P{Ll}
		\p{Ogham} \P{Any} \p{ } k K ſ ǅ 1 \] \\ \ \x \Q \b z-a ( )`)
	outside := strings.Fields(`(?i) (?-i) (?i: (?s-i: (?i-) (?P<n> ( ) ) | | * ? {2} {1000} a K \Q \E \[ \ [ ] . \pL :]`)
	random, rewritten := rand.New(rand.NewPCG(1, 2)), 0
	for range 20_000 {
		expression := "(?i)"
		for range 1 + random.IntN(5) {
			if random.IntN(2) == 0 {
				expression += outside[random.IntN(len(outside))]
				continue
			}
			expression += "["
			for range 1 + random.IntN(3) {
				expression += inside[random.IntN([]int{8, len(inside)}[random.IntN(2)])]
			}
			expression += "]"
		}
		if parsesAlike(t, expression) {
			rewritten++
		}
	}
	if rewritten < 2000 {
		t.Errorf("only %d expressions were valid and rewritten", rewritten)
	}
}
