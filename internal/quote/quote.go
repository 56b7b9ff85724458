// Package quote puts users' text, and counts, into sentences that people read. Go's %q escapes joiners
// and wide spaces, which are ordinary writing in many languages. This package escapes only what could
// break or reorder a line. It is pure.
package quote

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"
)

// escaped reports whether a character is a control, a line break, a byte order mark, or a
// bidirectional embedding, override or isolate.
func escaped(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) || r == '\ufeff' || (r >= '\u202a' && r <= '\u202e') || (r >= '\u2066' && r <= '\u2069')
}

// Line returns a text with Go's escapes in place of what could break or reorder a line.
func Line(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if escaped(r) || (r == utf8.RuneError && size == 1) {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

var delimiters = strings.NewReplacer(`"`, `\"`, `\`, `\\`)

// Text is Line in quotation marks, which the text cannot close.
func Text(text string) string { return `"` + Line(delimiters.Replace(text)) + `"` }

// Count returns a number with its noun, such as "1 error", "2 processes" or "3 entries".
func Count[N int | int64 | uint32 | uint64](n N, noun string) string {
	return fmt.Sprint(n, " ", english.PluralWord(int(n), noun, ""))
}

// Sprintf is fmt.Sprintf, except that %q quotes a string, or each of a list, as Text does.
func Sprintf(format string, args ...any) string {
	if false {
		_ = fmt.Sprintf(format, args...) // so that go vet checks the callers' formats
	}
	return fmt.Sprintf(format, readable(args)...)
}

// Errorf is to fmt.Errorf what Sprintf is to fmt.Sprintf.
func Errorf(format string, args ...any) error {
	if false {
		_ = fmt.Errorf(format, args...) // as in Sprintf
	}
	return fmt.Errorf(format, readable(args)...)
}

func readable(args []any) []any {
	wrapped := make([]any, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			wrapped[i] = usersText(arg)
		case []string:
			list := make([]usersText, len(arg))
			for j, text := range arg {
				list[j] = usersText(text)
			}
			wrapped[i] = list
		default:
			wrapped[i] = arg
		}
	}
	return wrapped
}

type usersText string

func (t usersText) Format(to fmt.State, verb rune) {
	text := string(t)
	if verb != 'q' {
		fmt.Fprintf(to, fmt.FormatString(to, verb), text)
		return
	}
	if most, limited := to.Precision(); limited {
		text = fmt.Sprintf("%.*s", most, text)
	}
	fmt.Fprint(to, Text(text))
}
