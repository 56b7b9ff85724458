package protocol

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// A pattern is a compiled "pattern", or a compiled key of "patternProperties".
type pattern struct {
	*regexp.Regexp
	size       int // see expandedSize
	addedBytes int // how much longer the compiled expression is than the author's
}

// readPattern compiles an author's expression in the outline's dialect. If it
// cannot, it reports why and returns the zero pattern.
func (o *outline) readPattern(path, authored string) pattern {
	if o.tooLarge {
		return pattern{}
	}
	expression := authored
	if o.dialect == Dialect2 {
		expression = translateCodeUnits(authored)
	}
	// The expression is checked and measured before \s and \S are translated, so
	// that whatever is valid and within the limits in Dialect1 is so in Dialect2.
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		if cause, ok := errors.AsType[*syntax.Error](err); ok && !strings.Contains(authored, cause.Expr) {
			cause.Expr = authored
		}
		o.fail("invalid_schema", path, "%s is not an RE2 pattern, which has no lookaround or backreferences: %.120s", jsondoc.Quote(authored), err)
		return pattern{}
	}
	size := expandedSize(tree)
	if o.patternSize += size; o.patternSize > maxPatternSize {
		o.overLimit(path, "the schema's patterns have more than %d parts once repeats are expanded; use maxLength in place of {n,m}", maxPatternSize)
		return pattern{}
	}
	final := expression
	if o.dialect == Dialect2 {
		final = translateSpaces(expression)
	}
	compiled, err := regexp.Compile(final)
	if err != nil {
		// Only an expression at the very edge of the parser's own limits can get
		// here. A stored protocol must still load, so its \s stays as RE2 reads it.
		compiled = regexp.MustCompile(expression)
	}
	o.dependsOnDialect = o.dependsOnDialect || compiled.String() != authored
	return pattern{compiled, size, max(len(compiled.String())-len(authored), 0)}
}

// expandedSize estimates the program that a pattern compiles to.
func expandedSize(re *syntax.Regexp) int {
	size := 1 + len(re.Rune)/64
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, part := range re.Sub {
		size += expandedSize(part) * max(re.Min, re.Max, 1)
	}
	return min(size, maxPatternSize+1)
}

// The parts of RE2's syntax that a translation has to recognize.
const (
	quotedText = `\\Q.*?(?:\\E|$)`
	anyEscape  = `\\.`
	codeUnit   = `\\u[[:xdigit:]]{4}`
	// surrogatePair is two code units that together are one character.
	surrogatePair = `\\u[Dd][89ABab][[:xdigit:]]{2}\\u[Dd][C-Fc-f][[:xdigit:]]{2}`

	classCharacter = `(?:\\x\{[[:xdigit:]]+\}|\\x..|\\[0-7]{1,3}|\\.|[^\]\\])`
	classShorthand = `\[:\^?[a-z]+:\]|\\[pP](?:\{[^}]*\}|.)|\\[dDsSwW]`
	rangeEnd       = `(?:-` + classCharacter + `)?`
	// In a characterClass, a closing bracket that comes first is an ordinary character.
	characterClass = `\[\^?(?:\]` + rangeEnd + `)?(?:` + classShorthand + `|` + classCharacter + rangeEnd + `)*\]`
)

var (
	codeUnitTokens = regexp.MustCompile(`(?s)` + quotedText + `|` + surrogatePair + `|` + codeUnit + `|` + anyEscape)
	spaceTokens    = regexp.MustCompile(`(?s)` + quotedText + `|` + characterClass + `|` + anyEscape)
)

// translateCodeUnits rewrites each \uXXXX, and each surrogate pair of them, as RE2's \x{...}.
func translateCodeUnits(expression string) string {
	if !strings.Contains(expression, `\u`) {
		return expression
	}
	return codeUnitTokens.ReplaceAllStringFunc(expression, func(token string) string {
		digits, isUnit := strings.CutPrefix(token, `\u`)
		if !isUnit || digits == "" {
			return token
		}
		if high, low, isPair := strings.Cut(digits, `\u`); isPair {
			return fmt.Sprintf(`\x{%X}`, utf16.DecodeRune(hexRune(high), hexRune(low)))
		}
		return `\x{` + digits + `}`
	})
}

func hexRune(digits string) rune {
	value, _ := strconv.ParseUint(digits, 16, 16) // the token has exactly four hex digits
	return rune(value)
}

// ECMA-262's white space and line terminators, and all other characters, for use
// in a class. Each ends with a range, so that a hyphen after it cannot start one.
const (
	ecmaSpaces    = `\t-\r \xA0\x{1680}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}\x{2000}-\x{200A}`
	ecmaNonSpaces = `\x00-\x08\x0E-\x1F!-\x9F\xA1-\x{167F}\x{1681}-\x{1FFF}\x{200B}-\x{2027}\x{202A}-\x{202E}` +
		`\x{2030}-\x{205E}\x{2060}-\x{2FFF}\x{3001}-\x{FEFE}\x{FF00}-\x{10FFFF}`
)

// spacesInClass replaces an escaped backslash with itself, so that the s of \\s is left alone.
var spacesInClass = strings.NewReplacer(`\\`, `\\`, `\s`, ecmaSpaces, `\S`, ecmaNonSpaces)

// translateSpaces rewrites each \s and \S of a valid RE2 expression as the characters that ECMA-262 gives it.
func translateSpaces(expression string) string {
	if !strings.Contains(expression, `\s`) && !strings.Contains(expression, `\S`) {
		return expression
	}
	return spaceTokens.ReplaceAllStringFunc(expression, func(token string) string {
		switch {
		case token == `\s`:
			return `[` + ecmaSpaces + `]`
		case token == `\S`:
			return `[^` + ecmaSpaces + `]`
		case token[0] == '[':
			return spacesInClass.Replace(token)
		default:
			return token
		}
	})
}
