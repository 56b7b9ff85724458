package protocol

import (
	"regexp"
	"strings"
	"testing"
	"unicode"
)

func TestSpacesAreThoseOfECMA262(t *testing.T) {
	t.Parallel()
	for expression, matchesSpace := range map[string]bool{`\s`: true, `[\s]`: true, `[^\S]`: true, `\S`: false, `[\S]`: false, `[^\s]`: false} {
		compiled := regexp.MustCompile(translateSpaces(expression))
		for r := range rune(0x10100) {
			isSpace := unicode.Is(unicode.Zs, r) || strings.ContainsRune("\t\v\f\ufeff\n\r\u2028\u2029", r)
			if compiled.MatchString(string(r)) != (isSpace == matchesSpace) {
				t.Fatalf("%s is wrong about %U", expression, r)
			}
		}
	}
}

// The dialects agree on ASCII, except for the vertical tab. A translation that
// misreads the syntax around a \s shows up as a disagreement.
func TestTranslationKeepsTheRestOfAPattern(t *testing.T) {
	t.Parallel()
	samples := []string{"", "a", "s", "S", " ", "\n", "-", "[", "]", ":", "^", `\`, "+", "0", "a ", " ]", "s]", "a]", "[ ", `\s`, `\S`, "- ", ": ]"}
	pieces := strings.Fields(`\s \s \S [ [^ ] ] - - + a s \\ \ \Q \E [:alpha:] [: :] \pL \p{Greek} \x41 \x{41} \101 \d | \u`)
	for _, expression := range randomTexts([]string{"^", "^[", "^[^", `^[+-`}, pieces) {
		authored, err := regexp.Compile(expression)
		if err != nil {
			continue
		}
		translated, err := regexp.Compile(translateSpaces(expression))
		if err != nil || translateCodeUnits(expression) != expression {
			t.Fatalf("%q is valid in Dialect1, and its translation is wrong (%v)", expression, err)
		}
		for _, sample := range samples {
			if authored.MatchString(sample) != translated.MatchString(sample) {
				t.Fatalf("%q and its translation disagree about %q", expression, sample)
			}
		}
	}
}
