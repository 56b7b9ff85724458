// Package bulk owns the reading of files that name many people or subjects. It
// calls no server, and finds every problem of a file rather than the first.
package bulk

import (
	"fmt"
	"strings"

	"github.com/assize/assize/internal/events"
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
	f.Problems = append(f.Problems, Note{line, fmt.Sprintf(format, args...)})
}

// Warningf notes what does not stop the import.
func (f *Findings) Warningf(line int, format string, args ...any) {
	f.Warnings = append(f.Warnings, Note{line, fmt.Sprintf(format, args...)})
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

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// linesOf splits text into lines. It adds a problem and returns false if the text contains
// a NUL byte, which indicates a binary file or an unsupported encoding.
func linesOf(text string, found *Findings) ([]string, bool) {
	text = lineEnds.Replace(text)
	if before, _, binary := strings.Cut(text, "\x00"); binary {
		found.Problemf(1+strings.Count(before, "\n"), "this is neither UTF-8 nor UTF-16 with a byte order mark; save it as UTF-8")
		return nil, false
	}
	return strings.Split(text, "\n"), true
}
