package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// report collects problems.
type report struct {
	problems []Problem
	failed   bool // one of them is an error
}

func (r *report) add(p Problem) {
	r.problems = append(r.problems, p)
	r.failed = r.failed || p.Severity == jsondoc.SeverityError
}

func (r *report) fail(code, path, format string, args ...any) {
	r.add(Problem{Severity: jsondoc.SeverityError, Code: code, Path: path, Message: fmt.Sprintf(format, args...)})
}

func (r *report) warn(code, path, format string, args ...any) {
	r.add(Problem{Severity: jsondoc.SeverityWarning, Code: code, Path: path, Message: fmt.Sprintf(format, args...)})
}

// finish returns the distinct problems in the given order, with their positions
// in doc. Where there are too many, errors are kept before warnings.
func (r *report) finish(doc *jsondoc.Value, order func(a, b Problem) int) []Problem {
	problems := r.problems
	slices.SortFunc(problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.Severity, b.Severity), byPath(a, b)) })
	problems = slices.Compact(problems)
	problems = problems[:min(len(problems), jsondoc.MaxProblems)]
	for i := range problems {
		problems[i].Line, problems[i].Column = doc.Position(problems[i].Path)
	}
	slices.SortFunc(problems, order)
	return problems
}

func byPosition(a, b Problem) int {
	return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column), byPath(a, b))
}

func byPath(a, b Problem) int {
	return cmp.Or(comparePointers(a.Path, b.Path), cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
}

// comparePointers orders JSON Pointers token by token, with /2 before /10.
func comparePointers(a, b string) int {
	digits := func(token string) int {
		if strings.TrimLeft(token, "0123456789") != "" {
			return MaxDocumentBytes
		}
		return len(token)
	}
	for a != b {
		x, restA, moreA := strings.Cut(a, "/")
		y, restB, moreB := strings.Cut(b, "/")
		if x != y {
			return cmp.Or(cmp.Compare(digits(x), digits(y)), cmp.Compare(x, y))
		}
		if !moreA || !moreB {
			return cmp.Compare(len(a), len(b))
		}
		a, b = restA, restB
	}
	return 0
}

// suggest ends a message with the candidate nearest to word or, failing that, with otherwise.
func suggest(word string, candidates []string, otherwise string) string {
	if nearest := jsondoc.Nearest(word, candidates); nearest != "" {
		return "; did you mean " + jsondoc.Quote(nearest) + "?"
	}
	return otherwise
}

// show formats a user's value for a message.
func show(v *jsondoc.Value) string {
	switch v.Kind {
	case jsondoc.String:
		return jsondoc.Quote(v.Text)
	case jsondoc.Array, jsondoc.Object:
		if literal := v.JSON(); len(literal) <= 60 {
			return string(literal)
		}
		return v.Kind.String()
	default:
		return string(v.JSON())
	}
}

// choices writes a list as "a, b or c", and cuts a long one short.
func choices[T any](list []T, word func(T) string) string {
	const most = 12
	var words []string
	for _, item := range list[:min(len(list), most)] {
		words = append(words, word(item))
	}
	if len(list) > most {
		words = append(words, fmt.Sprintf("one of %d more", len(list)-most))
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " or " + words[last]
	}
	return strings.Join(words, "")
}
