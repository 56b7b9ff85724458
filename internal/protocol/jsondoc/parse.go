package jsondoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gowebpki/jcs"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxDepth is how deep lists and objects may nest.
const maxDepth = 100

// Parse reads one YAML or JSON document, in UTF-8 or, with a byte order mark,
// UTF-16. The value is nil exactly when there are problems. Callers bound the
// size of src.
func Parse(src []byte) (*Value, []Problem) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), src)
	if err != nil {
		return nil, problemAt(src, 0, "encoding", "the text cannot be decoded; save it as UTF-8")
	}
	if problems := checkEncoding(text); problems != nil {
		return nil, problems
	}
	// The YAML parser refuses some JSON, such as surrogate pairs.
	if json.Valid(text) {
		return readJSON(text)
	}
	value, problems := readYAML(text)
	if len(problems) > 0 && problems[0].Code == "syntax" {
		if typo := findTypo(text, problems[0]); typo != nil {
			return nil, typo
		}
	}
	return value, problems
}

// ParseJSON reads strict JSON in UTF-8, with the checks and the contract of Parse.
func ParseJSON(src []byte) (*Value, []Problem) {
	if problems := checkEncoding(src); problems != nil {
		return nil, problems
	}
	if json.Valid(src) {
		return readJSON(src)
	}
	offset, err := 0, json.Unmarshal(src, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = max(int(syntax.Offset)-1, 0)
	}
	return nil, problemAt(src, offset, "syntax", fmt.Sprintf("not valid JSON: %v", err))
}

func checkEncoding(text []byte) []Problem {
	if utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 {
		return nil
	}
	offset := 0
	for {
		r, size := utf8.DecodeRune(text[offset:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			return problemAt(text, offset, "encoding",
				fmt.Sprintf("byte 0x%02x is not UTF-8 text; save the file as UTF-8", text[offset]))
		}
		offset += size
	}
}

func problemAt(text []byte, offset int, code, message string) []Problem {
	before := text[:offset]
	line := 1 + bytes.Count(before, []byte{'\n'})
	column := 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return []Problem{{Severity: SeverityError, Code: code, Line: line, Column: column, Message: message}}
}

// step is one level of the path being read: a list's index or, when that is
// negative, an object's key.
type step struct {
	key   string
	index int
}

// reader holds the checks that YAML and JSON share.
type reader struct {
	path     []step
	problems []Problem
	stopped  bool
}

func (r *reader) enter(key string, index int) { r.path = append(r.path, step{key, index}) }

func (r *reader) leave() { r.path = r.path[:len(r.path)-1] }

func (r *reader) fail(line, column int, code, message string) {
	if r.stopped {
		return
	}
	pointer := ""
	for _, s := range r.path {
		if s.index >= 0 {
			s.key = strconv.Itoa(s.index)
		}
		pointer = Child(pointer, s.key)
	}
	r.problems = append(r.problems, Problem{SeverityError, code, pointer, line, column, message})
	r.stopped = len(r.problems) == MaxProblems
}

func (r *reader) result(v *Value) (*Value, []Problem) {
	if r.problems != nil {
		return nil, r.problems
	}
	return v, nil
}

// fits reports whether a value with height levels of nesting stays within maxDepth
// here. If it does not, the reader stops.
func (r *reader) fits(line, column, height int) bool {
	if len(r.path)+height > maxDepth {
		r.fail(line, column, "too_deep", fmt.Sprintf("lists and objects nest more than %d deep; flatten them", maxDepth))
		r.stopped = true
	}
	return !r.stopped
}

// checkKeys refuses each key that an earlier member already has.
func (r *reader) checkKeys(members []Member) {
	if len(members) < 2 {
		return
	}
	firstLine := make(map[string]int, len(members))
	for _, m := range members {
		line, seen := firstLine[m.Key]
		if !seen {
			firstLine[m.Key] = m.Line
			continue
		}
		r.enter(m.Key, -1)
		r.fail(m.Line, m.Column, "duplicate_key", fmt.Sprintf("%s is already set on line %d; keep one of the two", Quote(m.Key), line))
		r.leave()
	}
}

// setNumber makes v the number that a JSON literal spells. Padded spellings,
// such as 0e999999999, are shortened, so that exact arithmetic on Text is cheap.
func (r *reader) setNumber(v *Value, literal string) {
	const longestKept = 32
	canonical, exact := canonicalNumber(literal)
	v.Kind, v.Text = Number, literal
	switch {
	case !exact:
		r.fail(v.Line, v.Column, "inexact_number", fmt.Sprintf(
			"the number %s would change when stored; use at most 15 significant digits between 1e-307 and 1e308, or write it as a string", Quote(literal)))
	case len(literal) > longestKept, canonical == "0" && strings.ContainsAny(literal, "eE"):
		v.Text = canonical
	}
}

// canonicalNumber returns the RFC 8785 form of a JSON number, and whether that
// has the same decimal value. Rounding to the nearest double cannot move the
// decimal point and keep the digits, so comparing digits is enough.
func canonicalNumber(literal string) (text string, exact bool) {
	const longest = 1000
	f, err := strconv.ParseFloat(literal, 64)
	if err != nil || len(literal) > longest {
		return "", false
	}
	text, err = jcs.NumberToJSON(f)
	return text, err == nil && (text == literal || significantDigits(text) == significantDigits(literal))
}

func significantDigits(literal string) string {
	if e := strings.IndexAny(literal, "eE"); e >= 0 {
		literal = literal[:e]
	}
	return strings.Trim(strings.Replace(literal, ".", "", 1), "-0")
}
