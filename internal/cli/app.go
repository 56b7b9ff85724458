package cli

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"google.golang.org/protobuf/proto"

	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/cli/remote"
)

// globals holds the flags that every command accepts.
type globals struct {
	Server  nonEmpty         `placeholder:"URL" help:"The engine to call. Default: the one serving the data directory."`
	Token   nonEmpty         `placeholder:"TOKEN" help:"Who is calling. Default: the data directory's admin token."`
	Data    nonEmpty         `placeholder:"DIR" help:"The data directory. Default: ./assize-data, then ./assize-demo."`
	CA      nonEmpty         `name:"ca" placeholder:"FILE" help:"The certificate to trust for --server. Default: the system's authorities."`
	JSON    bool             `help:"Print JSON."`
	Version kong.VersionFlag `help:"Print the version and commit."`
}

// nonEmpty is a flag that refuses an empty value. Otherwise an unset shell variable would
// silently select the default, which for --token is the admin's token.
type nonEmpty string

func (n *nonEmpty) UnmarshalText(text []byte) error {
	*n = nonEmpty(strings.TrimSpace(string(text)))
	if *n == "" {
		return usageErrorf("the value is empty")
	}
	return nil
}

// actAsFlag holds the flag of the commands that a delegate may run for a user.
type actAsFlag struct {
	ActAs nonEmpty `placeholder:"USER" help:"As a delegate, act for this user: a user id or an external id."`
}

func (f *actAsFlag) AfterApply(a *app) error {
	a.actAs = string(f.ActAs)
	return nil
}

// app is what commands share. Results go to out; notes, hints and errors go to notes.
type app struct {
	flags      *globals
	out, notes *console.Console
	// target is set once a command has asked for a client.
	target    remote.Target
	actAs     string
	stdinRead bool
	// groupNames are the names that flags gave to campaigns and organizations, by id.
	groupNames map[string]string
	// fromVariables holds the values that flags took from their variables, by the flag's name.
	fromVariables map[string]string
}

func newApp(flags *globals) *app {
	return &app{flags: flags, out: console.New(os.Stdout), notes: console.New(os.Stderr), groupNames: map[string]string{}, fromVariables: map[string]string{}}
}

// dataDir returns the data directory of a command that opens one itself, rather than calling a server.
func (a *app) dataDir() string {
	return cmp.Or(string(a.flags.Data), remote.DefaultData)
}

func (a *app) connect() (*remote.Client, error) {
	if err := a.locate(remote.Find); err != nil {
		return nil, err
	}
	return remote.NewClient(a.target), nil
}

// publicLog returns the public log of the engine that the flags name.
func (a *app) publicLog() (*remote.Log, error) {
	if err := a.locate(remote.FindPublic); err != nil {
		return nil, err
	}
	return remote.NewLog(a.target), nil
}

// locate sets the target from the flags, with what find fills in.
func (a *app) locate(find func(given remote.Target) (remote.Target, error)) (err error) {
	given := remote.Target{URL: string(a.flags.Server), Token: string(a.flags.Token), Data: string(a.flags.Data)}
	if given.URL != "" {
		if err := remote.CheckURL(given.URL); err != nil {
			return usageError{err}
		}
	}
	if a.target, err = find(given); err != nil {
		return err
	}
	if path := string(a.flags.CA); path != "" {
		a.target.CA, err = remote.ReadCA(path)
	}
	a.target.ActAs = a.actAs
	return err
}

// show finishes a command with the result of its call. It returns err if there is one.
// Otherwise it prints the response as JSON under --json, or calls render.
func (a *app) show(response proto.Message, err error, render func()) error {
	switch {
	case err != nil:
		return err
	case a.flags.JSON:
		a.out.Message(response)
	default:
		render()
	}
	return nil
}

// list prints a table. If the table has no rows, it prints the text of none as a note instead.
func (a *app) list(table *console.Table, none string) {
	if table.Empty() {
		a.notes.Linef("%s", none)
		return
	}
	a.out.Table(table)
}

// created prints a new id or secret alone on standard output, so that a script can capture
// it, and then prints a note.
func (a *app) created(value, format string, args ...any) {
	a.out.Linef("%s", value)
	a.notes.Linef(format, args...)
}

// hint suggests the next command, for the same engine and caller. It repeats only the flags that the user typed.
func (a *app) hint(purpose string, words ...string) {
	if a.typed("server", a.flags.Server) != "" {
		words = append(words, "--server", string(a.flags.Server))
	}
	if a.typed("ca", a.flags.CA) != "" {
		words = append(words, "--ca", string(a.flags.CA))
	}
	if a.typed("data", a.flags.Data) != "" {
		words = append(words, "--data", string(a.flags.Data))
	}
	if a.typed("token", a.flags.Token) != "" {
		words = append(words, "--token", "TOKEN")
	}
	if a.actAs != "" && slices.Contains([]string{"review", "material", "protocol", "skill", "contract"}, words[0]) {
		words = append(words, "--act-as="+a.actAs)
	}
	a.notes.Linef("%s: %s", purpose, commandLine(words...))
}

var plainWord = regexp.MustCompile(`^[\w./:@=+-]+$`)

// commandLine formats a command as the user would type it into a POSIX shell.
func commandLine(words ...string) string {
	line := shellWord(os.Args[0])
	if strings.Contains(os.Args[0], "go-build") {
		line = "go run ./cmd/engine"
	}
	for _, word := range words {
		line += " " + shellWord(word)
	}
	return line
}

func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return fmt.Sprintf("'%s'", strings.ReplaceAll(word, "'", `'\''`))
}
