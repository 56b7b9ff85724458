// Package bulk owns the reading of files that name many people or subjects. It
// calls no server, and finds every problem of a file rather than the first.
package bulk

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

// A Note is a message about one line of a file, or about the whole file if Line is 0.
type Note struct {
	Line    int
	Message string
}

// Findings are the warnings and problems found in a file. Any problem stops the import.
type Findings struct {
	Problems, Warnings []Note
}

// Problemf adds a problem.
func (f *Findings) Problemf(line int, format string, args ...any) {
	f.Problems = append(f.Problems, Note{line, quote.Sprintf(format, args...)})
}

// Warningf notes what does not stop the import.
func (f *Findings) Warningf(line int, format string, args ...any) {
	f.Warnings = append(f.Warnings, Note{line, quote.Sprintf(format, args...)})
}

// A Group is an organization or a campaign. Name is empty if the group was given by id.
type Group struct{ ID, Name string }

// GroupOf reads an id or a name. An empty text gives the zero Group.
func GroupOf(prefix events.Prefix, text string) Group {
	if text = strings.TrimSpace(text); text == "" || prefix.OrNamed(text) == text {
		return Group{ID: text}
	}
	return Group{prefix.OrNamed(text), text}
}

// fold normalizes text, so that spellings which differ only in case, spacing or the
// encoding of accents compare equal.
func fold(text string) string {
	return norm.NFC.String(cases.Fold().String(strings.Join(strings.Fields(text), " ")))
}

// headingKey reduces a heading to its letters and digits, in lower case.
func headingKey(heading string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
}

// trim removes white space and invisible characters, such as a byte order mark, from both ends.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
}

// maxListedLines is how many lines one note names.
const maxListedLines = 10

// WarnOfLines adds one warning about several lines, or none if there are no lines.
func (f *Findings) WarnOfLines(lines []int, message string) {
	if len(lines) == 0 {
		return
	}
	var others []string
	for _, line := range lines[1:min(len(lines), maxListedLines)] {
		others = append(others, strconv.Itoa(line))
	}
	if len(lines) > maxListedLines {
		others = append(others, fmt.Sprintf("and %d more", len(lines)-maxListedLines))
	}
	if others != nil {
		message += " (other such lines: " + strings.Join(others, ", ") + ")"
	}
	f.Warningf(lines[0], "%s", message)
}

// QuoteAll lists names for a message.
func QuoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = quote.Sprintf("%.80q", name)
	}
	return strings.Join(quoted, ", ")
}
