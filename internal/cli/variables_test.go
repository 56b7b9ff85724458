package cli

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/assize/assize/internal/server/servertest"
)

// parseFlags parses a command line, and returns the command's flags and its help.
func parseFlags(t *testing.T, words ...string) (flags map[string]*kong.Flag, help string) {
	t.Helper()
	var grammar any = new(commands)
	if words[0] == "projector" {
		grammar = new(projectorCmd)
	}
	var printed strings.Builder
	parser := newApp(new(globals)).newParser(t.Context(), grammar, kong.Name(words[0]), kong.Writers(&printed, &printed),
		kong.Exit(func(int) { t.Fatalf("it exits with %s", &printed) }))
	parsed := servertest.Must(parser.Parse(words[1:]))(t)
	servertest.Must(0, parsed.PrintUsage(false))(t)
	flags = map[string]*kong.Flag{}
	for _, flag := range parsed.Flags() {
		flags[flag.Name] = flag
	}
	return flags, printed.String()
}

// This test sets variables, so it cannot run in parallel. It only parses, so no address is contacted.
func TestEveryFlagOfAServerHasAVariable(t *testing.T) {
	// Two values for each placeholder, the first of which is no default.
	samples := map[string][2]string{
		"":         {"true", "false"},
		"N":        {"7", "9"},
		"SIZE":     {"1MiB", "2MiB"},
		"DURATION": {"5s", "7s"},
		"FORMAT":   {"json", "text"},
		"LEVEL":    {"debug", "error"},
		"CIDR":     {"10.0.0.0/8,192.168.0.0/16", "172.16.0.0/12"},
	}
	// Kubernetes and Docker set these for a service or a link whose name begins with assize.
	setByPlatforms := regexp.MustCompile(`_(PORT|SERVICE|ENV|NAME)(_|$)`)
	for _, command := range [][]string{{"engine", "serve"}, {"projector"}} {
		t.Setenv("ASSIZE_VERSION", "true")
		t.Setenv("ASSIZE_HELP", "true")
		t.Setenv("ASSIZE_NATS", "nats://log.invalid") // the projector needs one
		defaults, help := parseFlags(t, command...)
		for name, flag := range defaults {
			if name == "help" || name == "version" {
				continue
			}
			t.Run(command[0]+" "+name, func(t *testing.T) {
				variable := "ASSIZE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
				if !strings.Contains(help, "($"+variable+")") || setByPlatforms.MatchString(variable) {
					t.Errorf("%s is missing from the help, or a container platform may set it", variable)
				}
				value := func(set string, typed ...string) any {
					t.Setenv(variable, set)
					flags, _ := parseFlags(t, slices.Concat(command, typed)...)
					return flags[name].Target.Interface()
				}
				sample := cmp.Or(samples[flag.PlaceHolder], [2]string{"https://one.invalid", "https://two.invalid"})
				first, second := "--"+name+"="+sample[0], "--"+name+"="+sample[1]
				got, unset := value(" "+strings.ReplaceAll(sample[0], ",", ", ")+"\n"), flag.Target.Interface()
				if want := value("", first); !reflect.DeepEqual(got, want) || reflect.DeepEqual(got, unset) {
					t.Errorf("the variable gives %v, the flag %v, and neither %v", got, want, unset)
				}
				if got, want := value(sample[0], second), value("", second); !reflect.DeepEqual(got, want) {
					t.Errorf("the flag gives %v, and %v beside its variable", want, got)
				}
				if name != "nats" && !reflect.DeepEqual(value(" "), unset) {
					t.Errorf("an empty variable gives %v, want %v", value(" "), unset)
				}
			})
		}
	}
}

func TestOtherCommandsReadOnlyTheVariablesThatFindTheEngineOrItsLog(t *testing.T) {
	for _, name := range []string{"NATS_CA", "DATA", "LISTEN", "PUBLIC_URL", "JSON", "CHECK", "USER", "REVOKE_OTHERS"} {
		t.Setenv("ASSIZE_"+name, "true")
	}
	for command, want := range map[string]string{"restore file": "data nats-ca", "recover-admin": "data nats-ca", "demo": "data", "whoami": "data"} {
		flags, _ := parseFlags(t, strings.Fields("engine "+command)...)
		var set []string
		for name, flag := range flags {
			if flag.Target.String() == "true" || (flag.IsBool() && flag.Target.Bool()) {
				set = append(set, name)
			}
		}
		if slices.Sort(set); strings.Join(set, " ") != want {
			t.Errorf("%s takes %q from variables, want %s", command, set, want)
		}
	}
}
