package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/emersion/go-smtp"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/text/encoding/unicode"

	"github.com/assize/assize/internal/server"
	"github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store/storetest"
	"github.com/assize/assize/schemas"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"engine":    func() { os.Exit(Engine()) },
		"projector": func() { os.Exit(Projector()) },
	})
}

func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("ESC", "\x1b")
			// The race detector would otherwise wait a second at the end of every command.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[foreground{}] = new(foreground)
			return os.CopyFS(env.WorkDir, schemas.Examples)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":     exits,
			"capture":   capture,
			"readme":    readme,
			"resave":    resave,
			"interrupt": interrupt,
			"launch":    launch,
			"serve": func(ts *testscript.TestScript, _ bool, args []string) {
				// serve DIR starts an engine in the test's process, and sets $URL.
				engine, err := server.Start(t.Context(), server.Options{DataDir: ts.MkAbs(args[0]), Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
				ts.Check(err)
				ts.Defer(func() { ts.Check(engine.Close()) })
				ts.Setenv("URL", engine.URL())
			},
			"expand": func(ts *testscript.TestScript, _ bool, args []string) {
				// expand FILE replaces the variables in a file.
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
			},
			"stranger": stranger,
			"witness": func(ts *testscript.TestScript, _ bool, args []string) {
				// witness NOTE-KEY starts a witness of that log, and writes a policy that needs it to the file "policy".
				witness := servertest.StartWitness(t, "north")
				witness.Admit(args[0])
				ts.Check(os.WriteFile(ts.MkAbs("policy"), []byte(witness.Line+"quorum north\n"), 0o600))
			},
			"smtp": func(ts *testscript.TestScript, _ bool, _ []string) {
				// smtp starts a mail server at $SMTP, which refuses every address that starts with "unknown".
				post := servertest.StartMailServer(t)
				post.Hook(func(_, to string) error {
					if strings.HasPrefix(to, "unknown") {
						return &smtp.SMTPError{Code: 550, Message: "no such mailbox"}
					}
					return nil
				})
				ts.Setenv("SMTP", "smtp://"+post.Address)
			},
			"nats": func(ts *testscript.TestScript, _ bool, _ []string) {
				// nats starts a NATS server of its own at $NATS.
				ts.Setenv("NATS", storetest.Server(t))
			},
		},
	})
}

// exits STATUS COMMAND... runs a command that must end with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// capture NAME [PATTERN] sets a variable to the last output, or to the pattern's group in it.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	pattern := `\A(.+)\n\z`
	if len(args) > 1 {
		pattern = args[1]
	}
	match := regexp.MustCompile(pattern).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("the output does not match %s", pattern)
		return
	}
	ts.Setenv(args[0], match[1])
}

// resave windows|latin1|huge FROM TO copies a file as another program might save it.
func resave(ts *testscript.TestScript, _ bool, args []string) {
	text := ts.ReadFile(args[1])
	switch args[0] {
	case "windows":
		var err error
		text, err = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text+"\n", "\n", "\r\n"))
		ts.Check(err)
	case "latin1":
		text += "caf\xe9"
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[2]), []byte(text), 0o600))
	if args[0] == "huge" {
		ts.Check(os.Truncate(ts.MkAbs(args[2]), 1<<30))
	}
}

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	goCommand  = regexp.MustCompile(`(?m)^go (run|test) .*\n`)
)

// readme saves the README's shell blocks as block-1.sh and so on, without their go run and go test lines.
func readme(ts *testscript.TestScript, _ bool, _ []string) {
	page, err := os.ReadFile("../../README.md")
	ts.Check(err)
	saved := 0
	for _, match := range shellBlock.FindAllSubmatch(page, -1) {
		if block := goCommand.ReplaceAll(match[1], nil); len(block) > 0 {
			saved++
			ts.Check(os.WriteFile(ts.MkAbs(fmt.Sprintf("block-%d.sh", saved)), block, 0o600))
		}
	}
}

// stranger starts a web server that is not an engine, and sets $STRANGER to its URL. On
// any request it creates the file "called". It redirects /redirect/ to $URL, and drops the
// connection on /hangup/.
func stranger(ts *testscript.TestScript, _ bool, _ []string) {
	called, engineURL := ts.MkAbs("called"), ts.Getenv("URL")
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = os.WriteFile(called, nil, 0o600)
		if path, ok := strings.CutPrefix(r.URL.Path, "/redirect"); ok {
			http.Redirect(w, r, engineURL+path, http.StatusTemporaryRedirect)
			return
		}
		if strings.HasPrefix(r.URL.Path, "/hangup") {
			panic(http.ErrAbortHandler)
		}
		http.NotFound(w, r)
	}))
	ts.Defer(web.Close)
	ts.Setenv("STRANGER", web.URL)
}

// foreground is the serving command that a script launched last.
type foreground struct{ command *exec.Cmd }

// launch PATTERN COMMAND... starts a command, and returns with its output once a line matches.
func launch(ts *testscript.TestScript, _ bool, args []string) {
	command := exec.Command(args[1], args[2:]...)
	command.Dir, command.Args[0] = ts.MkAbs("."), args[1]
	for _, name := range []string{"ASSIZE_DATA", "ASSIZE_NATS", "ASSIZE_LISTEN", "ASSIZE_PUBLIC_URL", server.AdminTokenVariable, "GORACE", "GOCOVERDIR"} {
		command.Env = append(command.Env, name+"="+ts.Getenv(name))
	}
	var complaints strings.Builder
	command.Stderr = &complaints
	output, err := command.StdoutPipe()
	ts.Check(err)
	ts.Check(command.Start())
	ts.Defer(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	ts.Value(foreground{}).(*foreground).command = command
	ready := regexp.MustCompile(args[0])
	for lines := bufio.NewScanner(output); lines.Scan(); {
		_, err := io.WriteString(ts.Stdout(), lines.Text()+"\n")
		ts.Check(err)
		if ready.Match(lines.Bytes()) {
			return
		}
	}
	err = command.Wait()
	ts.Fatalf("it ended before it was ready: %v\n%s", err, &complaints)
}

// interrupt presses Ctrl-C on the launched command, which must end with status 0.
func interrupt(ts *testscript.TestScript, _ bool, _ []string) {
	command := ts.Value(foreground{}).(*foreground).command
	ts.Check(command.Process.Signal(os.Interrupt))
	ts.Check(command.Wait())
}

func TestDemoTakesAFreePortWhenItsOwnIsTaken(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = taken.Close() }()
	engine, err := startOnAnyPort(t.Context(), server.Options{DataDir: t.TempDir(), Listen: taken.Addr().String(), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	if engine.URL() == "http://"+taken.Addr().String() {
		t.Errorf("serving on the taken address %s", engine.URL())
	}
	if err := engine.Close(); err != nil {
		t.Error(err)
	}
}
