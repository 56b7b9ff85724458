package cli

import (
	"context"
	"errors"
	"strings"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
	"github.com/alecthomas/kong"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/internal/quote"
)

const (
	exitOK     = 0
	exitFailed = 1
	exitUsage  = 2
)

// errReported makes a command fail without printing anything, because it has already printed the reason.
var errReported = errors.New("already reported")

// usageError is a mistake in the command line that the parser cannot detect.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error {
	return usageError{quote.Errorf(format, args...)}
}

// reportParseError explains a command line that does not parse. If the user named no
// command, or only a group of commands, it lists the available ones.
func (a *app) reportParseError(parseErr *kong.ParseError) {
	parsed := parseErr.Context
	node := selectedCommand(parsed)
	if parsed.Error == nil && len(node.Children) > 0 {
		parsed.Stdout = parsed.Stderr
		if err := parsed.PrintUsage(false); err != nil {
			a.notes.Linef("error: %v", err)
		}
		return
	}
	a.notes.Linef("error: %v", parseErr)
	a.nameVariables(parseErr)
	a.notes.Linef("Run `%s --help` for usage.", node.FullPath())
}

// report prints a command's error, and returns the exit status.
func (a *app) report(err error) int {
	if err == nil {
		return exitOK
	}
	noAnswer, unanswered := errors.AsType[*remote.NoAnswerError](err)
	answer, answered := errors.AsType[*connect.Error](err)
	switch {
	case errors.Is(err, errReported):
	case errors.Is(err, context.Canceled):
		a.notes.Linef("error: interrupted")
	case unanswered:
		a.notes.Linef("error: %v", noAnswer)
		a.notes.Linef("%s", noAnswer.Advice())
	case answered:
		a.reportServerError(answer)
	default:
		first, rest, _ := strings.Cut(err.Error(), "\n")
		a.notes.Linef("error: %s", first)
		a.notes.Block(rest)
		a.nameVariables(err)
	}
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitFailed
}

// remedies maps a refusal's reason to advice in terms of flags, because the server's
// message gives its advice in terms of API fields.
var remedies = map[string]string{
	"slug_taken":           "Pass --move-slug, or another --slug.",
	"idempotency_conflict": "Pass a new --key.",
}

func (a *app) reportServerError(answer *connect.Error) {
	refusal := refusalOf(answer)
	if refusal == nil {
		a.notes.Linef("error: unexpected answer from %s: %v", a.target.URL, answer)
		if !answer.IsRemote() {
			a.notes.Linef("Is that the address of an Assize engine?")
		}
		return
	}
	// After its first line the message lists only some of the problems, so print them from the
	// error detail, which has all of them.
	headline, _, _ := strings.Cut(answer.Message(), "\n")
	a.notes.Linef("error: %s", a.withNames(headline))
	for _, p := range refusal.GetProblems() {
		a.notes.Linef("  %s", a.withNames(describeProblem(p)))
	}
	if flag, ok := remedies[refusal.GetReason()]; ok {
		a.notes.Linef("%s", flag)
	}
	byDefault := a.flags.Token == ""
	if code := answer.Code(); byDefault && (code == connect.CodePermissionDenied || code == connect.CodeUnauthenticated) {
		a.notes.Linef("This used the admin token in %s. To call as someone else, pass --token or set ASSIZE_TOKEN.", a.target.Data)
	}
}

// refusalOf returns the engine's typed refusal in err, or nil.
func refusalOf(err error) *assizev1.Refusal {
	answer, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return nil
	}
	for _, detail := range answer.Details() {
		message, err := connectproto.UnmarshalErrorDetail(detail)
		if refusal, ok := message.(*assizev1.Refusal); ok && err == nil {
			return refusal
		}
	}
	return nil
}

func describeProblem(p *assizev1.Problem) string {
	if p.GetPath() == "" {
		return p.GetMessage()
	}
	return p.GetPath() + ": " + p.GetMessage()
}

func (a *app) warn(warnings []*assizev1.Problem) {
	for _, warning := range warnings {
		a.notes.Linef("warning: %s", describeProblem(warning))
	}
}

// printRefusedDocument prints the problems of a refusal that points at lines of
// the document in. It reports whether err was such a refusal.
func (a *app) printRefusedDocument(in input, err error) bool {
	problems := refusalOf(err).GetProblems()
	if len(problems) == 0 || problems[0].GetLine() == 0 {
		return false
	}
	printProblems(a.notes, in, serverProblems(problems))
	return true
}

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
