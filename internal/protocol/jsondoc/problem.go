package jsondoc

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/assize/assize/internal/quote"
)

// The severities of a Problem.
const (
	SeverityError   = "error"
	SeverityWarning = "warning"
)

// MaxProblems is the most problems that one check reports.
const MaxProblems = 100

// Problem is one thing to change in a user's document.
type Problem struct {
	Severity string `json:"severity"`
	Code     string `json:"code"`
	Path     string `json:"path"` // a JSON Pointer
	Line     int    `json:"line"` // 0 when unknown
	Column   int    `json:"column"`
	Message  string `json:"message"`
}

// String gives "line:column: severity: path: message", without the parts that
// are unknown. It is one line, and safe to print on a terminal.
func (p Problem) String() string {
	var b strings.Builder
	if p.Line > 0 {
		fmt.Fprintf(&b, "%d:%d: ", p.Line, p.Column)
	}
	for _, part := range []string{p.Severity, p.Path} {
		if part != "" {
			b.WriteString(printable(part) + ": ")
		}
	}
	return b.String() + printable(p.Message)
}

func printable(text string) string {
	if quote.Line(text) != text {
		return quote.Text(text)
	}
	return text
}

// Quote puts a refused value in a message: quoted, and cut short if long. Every invisible character
// is escaped, because it may be why the value was refused.
func Quote(text string) string {
	const most = 60
	count := 0
	for i := range text {
		if count++; count > most {
			return strconv.Quote(text[:i] + "...")
		}
	}
	return strconv.Quote(text)
}

// Nearest returns the candidate that word is most likely a misspelling of, or
// "" when none is close. Ties go to the earlier candidate.
func Nearest(word string, candidates []string) string {
	const longest = 64
	if word == "" || len(word) > longest {
		return ""
	}
	typed := []rune(strings.ToLower(word))
	best, bestDistance := "", min(len(typed)/3, 3)+1
	for _, candidate := range candidates {
		if len(candidate) > longest {
			continue
		}
		if d := distance(typed, []rune(strings.ToLower(candidate))); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	return best
}

// distance counts insertions, deletions, substitutions and swaps of neighbours.
func distance(a, b []rune) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, previous, row = previous, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			row[j] = min(previous[j], row[j-1], previous[j-1]) + 1
			if a[i-1] == b[j-1] {
				row[j] = min(row[j], previous[j-1])
			}
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}

// Hint returns the end of a message about an unknown word: the known word that
// is nearest to it or, if none is close, all of them.
func Hint(word string, known []string) string {
	if nearest := Nearest(word, known); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return "; it takes " + strings.Join(known, ", ")
}
