package protocol

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// Under (?i), Go's parser looks up the other cases of every character of a range,
// which takes milliseconds for a range as wide as Unicode. This file does the same
// work from a table of the few thousand characters that have another case.

// wideRange is the number of characters above which the table is the faster way.
const wideRange = 128

var (
	ignoresCase = regexp.MustCompile(`\(\?[msU]*i`)
	flagGroup   = regexp.MustCompile(`^\(\?([imsU]*)(?:-([imsU]*))?([:)])`)
	repeatCount = regexp.MustCompile(`^\{\d+,?\d*\}`)
	// classItem captures the item if it is a character or a range.
	classItem = regexp.MustCompile(`(?s)^(?:` + classShorthand + `|((?:\]|` + classCharacter + `)` + rangeEnd + `))`)
)

// casePairs lists each character with each of its other cases.
var casePairs = sync.OnceValue(func() (pairs [][2]rune) {
	for r := range rune(unicode.MaxRune + 1) {
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			pairs = append(pairs, [2]rune{r, other})
		}
	}
	return pairs
})

// foldWideRanges returns an RE2 expression that Go's parser accepts exactly if it accepts
// the given one. Each class that ignores case and has a wide range is written
// out with all its cases. It returns false if it finds a malformed class.
func foldWideRanges(expression string) (string, bool) {
	if !ignoresCase.MatchString(expression) {
		return expression, true
	}
	var out strings.Builder
	var outer []bool // whether case is ignored outside each open group
	folding, measured := false, extent{repeats: 1}
	for rest := expression; rest != ""; {
		size := 1
		switch {
		case strings.HasPrefix(rest, `\Q`):
			_, after, _ := strings.Cut(rest[2:], `\E`)
			size = len(rest) - len(after)
		case rest[0] == '\\':
			size = min(2, len(rest))
		case rest[0] == '(':
			flags := flagGroup.FindStringSubmatch(rest)
			if flags == nil || flags[3] == ":" {
				outer = append(outer, folding)
			}
			if flags != nil {
				size, folding = len(flags[0]), (folding || strings.Contains(flags[1], "i")) && !strings.Contains(flags[2], "i")
			}
		case rest[0] == ')' && len(outer) > 0:
			folding, outer = outer[len(outer)-1], outer[:len(outer)-1]
		case rest[0] == '[':
			c, ok := readClass(rest)
			if !ok {
				return "", false
			}
			if size = c.size; folding && len(c.wide) > 0 {
				c.writeFolded(&out)
				measured.add(rest[:size])
				rest = rest[size:]
				continue
			}
		case rest[0] == '{':
			size = max(len(repeatCount.FindString(rest)), 1)
		}
		out.WriteString(rest[:size])
		measured.add(rest[:size])
		rest = rest[size:]
	}
	if measured.bars > 0 && !measured.withinParserLimits() {
		// The parser merges alternatives that start alike, and a class that was written out no longer
		// looks like one that ignores case. Near the parser's limits, that could change the verdict.
		return expression, true
	}
	return out.String(), true
}

// extent counts what bounds the size and the height of an expression's tree.
type extent struct{ tokens, groups, bars, repeats int }

// The limits of Go's parser.
const (
	maxRepeats     = 1000 // of repeats within one another, multiplied
	maxTreeHeight  = 1000
	maxProgramSize = 128 << 20 / 40
)

func (e *extent) add(token string) {
	e.tokens++
	switch token[0] {
	case '\\':
		e.tokens += len(token) // quoted text
	case '(':
		e.groups++
	case '|':
		e.bars++
	case '{':
		e.tokens += len(token) // it may be plain text
		for digits := range strings.SplitSeq(strings.Trim(token, "{}"), ",") {
			count, _ := strconv.Atoi(digits) // a count that is left out is zero
			e.repeats = min(e.repeats*min(max(count, 1), maxRepeats), maxRepeats)
		}
	}
}

// withinParserLimits reports whether the tree is within the limits however its alternatives are merged.
func (e *extent) withinParserLimits() bool {
	const mostPerToken = 4 // instructions for any token, and levels for a group or an alternative
	return mostPerToken*(e.groups+e.bars+2) < maxTreeHeight && e.tokens < maxProgramSize/mostPerToken/e.repeats
}

// A class is a bracketed set of characters.
type class struct {
	size    int // in bytes, with the brackets
	negated bool
	wide    [][2]rune
	others  []string // each other distinct item, as a class of its own
}

// readClass reads the class at the start of text, item by item as Go's parser does.
func readClass(text string) (c class, ok bool) {
	rest, negated := strings.CutPrefix(text[1:], "^")
	seen := map[string]bool{}
	for len(seen) == 0 || !strings.HasPrefix(rest, "]") {
		match := classItem.FindStringSubmatch(rest)
		if match == nil {
			return c, false
		}
		item, isRange := match[0], match[1] != ""
		if isRange && strings.HasPrefix(rest, "[:") && strings.Contains(rest[2:], ":]") {
			return c, false // the parser takes all of that for a name such as [:alpha:]
		}
		if rest = rest[len(item):]; seen[item] {
			continue
		}
		seen[item] = true
		if item[0] == '^' {
			item = `\` + item
		}
		tree, err := syntax.Parse("["+item+"]", syntax.Perl)
		if err != nil {
			return c, false
		}
		if bounds := boundsOf(tree); isRange && len(bounds) == 2 && bounds[1]-bounds[0] >= wideRange {
			c.wide = append(c.wide, [2]rune(bounds))
		} else {
			c.others = append(c.others, "["+item+"]")
		}
	}
	c.size, c.negated = len(text)-len(rest)+1, negated
	return c, true
}

// boundsOf returns the first and last character of each range of a parsed class.
// The parser turns the smallest and the largest classes into other kinds of node.
func boundsOf(tree *syntax.Regexp) []rune {
	switch {
	case tree.Op == syntax.OpAnyChar:
		return []rune{0, unicode.MaxRune}
	case tree.Op == syntax.OpAnyCharNotNL:
		return []rune{0, '\n' - 1, '\n' + 1, unicode.MaxRune}
	case tree.Op == syntax.OpLiteral && tree.Flags&syntax.FoldCase != 0:
		one, other := tree.Rune[0], unicode.SimpleFold(tree.Rune[0])
		return []rune{one, one, other, other}
	case tree.Op == syntax.OpLiteral:
		return []rune{tree.Rune[0], tree.Rune[0]}
	default:
		return tree.Rune
	}
}

// writeFolded writes the class with every case of its characters, and with (?i) off around it.
// It adds no group, because the parser counts groups towards its limits.
func (c class) writeFolded(out *strings.Builder) {
	writeBound := func(r rune) {
		if r < utf8.RuneSelf || !utf8.ValidRune(r) {
			fmt.Fprintf(out, `\x{%X}`, r)
		} else {
			out.WriteRune(r)
		}
	}
	writeRange := func(first, last rune) {
		writeBound(first)
		if last != first {
			out.WriteByte('-')
			writeBound(last)
		}
	}
	out.WriteString("(?-i)[")
	if c.negated {
		out.WriteByte('^')
	}
	for _, wide := range c.wide {
		writeRange(wide[0], wide[1])
		within := func(r rune) bool { return wide[0] <= r && r <= wide[1] }
		for _, pair := range casePairs() {
			if within(pair[0]) && !within(pair[1]) {
				writeBound(pair[1])
			}
		}
	}
	for _, other := range c.others {
		tree, _ := syntax.Parse(other, syntax.Perl|syntax.FoldCase) // readClass has parsed it
		for bounds := boundsOf(tree); len(bounds) > 0; bounds = bounds[2:] {
			writeRange(bounds[0], bounds[1])
		}
	}
	out.WriteString("](?i)")
}
