package cli

import (
	"strings"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

func serverProblems(found []*assizev1.Problem) []jsondoc.Problem {
	problems := make([]jsondoc.Problem, len(found))
	for i, p := range found {
		problems[i] = jsondoc.Problem{
			Severity: p.GetSeverity(), Code: p.GetCode(), Path: p.GetPath(),
			Line: int(p.GetLine()), Column: int(p.GetColumn()), Message: p.GetMessage(),
		}
	}
	return problems
}

// printProblems prints problems as a compiler does, each above the line that it is on.
func printProblems(to *console.Console, in input, problems []jsondoc.Problem) {
	var lines []string
	if text, err := in.text(); err == nil {
		lines = strings.Split(text, "\n")
	}
	for _, p := range problems {
		if p.Line == 0 {
			to.Linef("%s: %s: %s", in.name, p.Severity, p.Message)
			continue
		}
		to.Linef("%s:%d:%d: %s: %s", in.name, p.Line, p.Column, p.Severity, p.Message)
		if p.Line <= len(lines) {
			to.Excerpt(p.Line, lines[p.Line-1], p.Column)
		}
	}
}
