package refusal

import (
	"strings"
	"unicode/utf8"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/internal/quote"
)

// Problems gathers everything wrong with one input, so that it is all named at once.
type Problems []jsondoc.Problem

// Add notes an error at a JSON Pointer.
func (p *Problems) Add(code, path, format string, args ...any) {
	*p = append(*p, jsondoc.Problem{Severity: jsondoc.SeverityError, Code: code, Path: path, Message: quote.Sprintf(format, args...)})
}

// Warn notes something that is allowed and probably not meant.
func (p *Problems) Warn(code, path, format string, args ...any) {
	*p = append(*p, jsondoc.Problem{Severity: jsondoc.SeverityWarning, Code: code, Path: path, Message: quote.Sprintf(format, args...)})
}

// Within adds the problems of a JSON value that stands at path in a request.
func (p *Problems) Within(path string, found []jsondoc.Problem) {
	for _, problem := range found {
		problem.Path, problem.Line, problem.Column = path+problem.Path, 0, 0
		*p = append(*p, problem)
	}
}

// Text checks an optional text against its limit in characters.
func (p *Problems) Text(path, text string, limit int) {
	if count := utf8.RuneCountInString(text); count > limit {
		p.Add("too_long", path, "has %d characters, and the limit is %d", count, limit)
	}
}

// RequiredText is like Text, and also reports a text that is empty or only white space.
func (p *Problems) RequiredText(path, text string, limit int) {
	if strings.TrimSpace(text) == "" {
		p.Add("required", path, "is required")
	}
	p.Text(path, text, limit)
}

// Refuse returns a refusal that lists the problems, or nil if there are none.
func (p *Problems) Refuse(reason Reason, message string) error {
	if len(*p) == 0 {
		return nil
	}
	return &Error{Reason: reason, Message: message, Problems: *p}
}

// Show returns problems as the API shows them.
func Show(problems []jsondoc.Problem) []*v1.Problem {
	shown := make([]*v1.Problem, len(problems))
	for i, problem := range problems {
		shown[i] = &v1.Problem{
			Severity: problem.Severity, Code: problem.Code, Path: problem.Path,
			Line: uint32(problem.Line), Column: uint32(problem.Column), Message: problem.Message,
		}
	}
	return shown
}
