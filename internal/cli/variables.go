package cli

import (
	"cmp"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/alecthomas/kong"
)

// globalVariables are the flags that have a variable in every command.
var globalVariables = []string{"server", "token", "data", "ca"}

// commandVariables gives the commands in which more flags have a variable, and how the names of
// those flags begin. Restoring and recovering must reach the log that the engine's settings name.
var commandVariables = map[string]string{
	"engine serve":         "",
	"projector":            "",
	"engine restore":       "nats",
	"engine recover-admin": "nats",
}

// variableOf returns the environment variable that stands in for a flag of a command, or "".
func variableOf(command *kong.Node, flag *kong.Flag) string {
	if flag.Name == "help" || flag.Name == "version" { // not settings, and images often set ASSIZE_VERSION
		return ""
	}
	prefix, listed := commandVariables[command.FullPath()]
	if slices.Contains(globalVariables, flag.Name) || (listed && strings.HasPrefix(flag.Name, prefix)) {
		return variableName(flag.Name)
	}
	return ""
}

func variableName(flag string) string {
	return "ASSIZE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func selectedCommand(parsed *kong.Context) *kong.Node {
	return cmp.Or(parsed.Selected(), parsed.Model.Node)
}

// resolveFlag gives a flag that was not typed the value of its variable. Kong's own env tag would
// take an empty variable for a value, and print a value that it refuses, which may hold a password.
func (a *app) resolveFlag(parsed *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	value := strings.TrimSpace(os.Getenv(variableOf(selectedCommand(parsed), flag)))
	if flag.IsSlice() {
		value = strings.Join(strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }), ",")
	}
	if value == "" {
		return nil, nil
	}
	a.fromVariables[flag.Name] = value
	return value, nil
}

// typed returns a flag's value, or "" if that came from its variable.
func (a *app) typed(flag string, value nonEmpty) string {
	if _, resolved := a.fromVariables[flag]; resolved {
		return ""
	}
	return string(value)
}

// nameVariables follows an error with the variables that may have caused it: those whose flag or
// value it mentions, or else all of the command's own.
func (a *app) nameVariables(err error) {
	var own []string
	mentioned := false
	for _, flag := range slices.Sorted(maps.Keys(a.fromVariables)) {
		value := regexp.QuoteMeta(strings.ToValidUTF8(a.fromVariables[flag], "?"))
		if regexp.MustCompile(`(^|[^\w./-])(--` + flag + `|` + value + `)($|[^\w./-])`).MatchString(err.Error()) {
			mentioned = true
			a.notes.Linef("%s set --%s.", variableName(flag), flag)
		} else if !slices.Contains(globalVariables, flag) {
			own = append(own, variableName(flag))
		}
	}
	if !mentioned && len(own) > 0 {
		a.notes.Linef("Settings from the environment: %s.", strings.Join(own, ", "))
	}
}

// printHelp prints a command's help, with each flag's variable.
func printHelp(options kong.HelpOptions, parsed *kong.Context) error {
	for _, flag := range parsed.Flags() {
		if name := variableOf(selectedCommand(parsed), flag); name != "" {
			flag.Help += " ($" + name + ")"
		}
	}
	return kong.DefaultHelpPrinter(options, parsed)
}
