package cli_test

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
	. "github.com/assize/assize/internal/server/servertest"
)

// interruptImport runs an import through a proxy, which lets the engine carry out the nth call of
// an RPC but passes on no reply from then on. It kills the command there, or else lets it fail.
// A CreateUser is left as a crash of the engine leaves it: in the log, without its profile.
func interruptImport(t *testing.T, e *Engine, dir, rpc string, nth int32, kill bool, flags string) {
	t.Helper()
	var command atomic.Pointer[exec.Cmd]
	var calls atomic.Int32
	var halfDone atomic.Pointer[[]byte]
	proxy, started := httputil.NewSingleHostReverseProxy(Must(url.Parse(e.URL()))(t)), make(chan struct{})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if <-started; calls.Load() >= nth {
			panic(http.ErrAbortHandler)
		}
		if path.Base(r.URL.Path) != rpc || calls.Add(1) < nth {
			proxy.ServeHTTP(w, r)
			return
		}
		if rpc != "CreateUser" {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
		} else if body, err := io.ReadAll(r.Body); err == nil {
			halfDone.CompareAndSwap(nil, &body)
		}
		if kill {
			_ = command.Load().Process.Kill()
		}
		panic(http.ErrAbortHandler)
	}))
	defer front.Close()
	var printed bytes.Buffer
	run := exec.Command("engine", strings.Fields("import people people.csv --server "+front.URL+" --token "+e.Admin.Token+" "+flags)...)
	run.Dir, run.Stdout = dir, &printed
	err := run.Start()
	command.Store(run)
	close(started)
	Must(0, err)(t)
	if err := run.Wait(); err == nil || printed.Len() > 0 {
		t.Fatalf("the interrupted import ended with %v and printed %q", err, &printed)
	}
	if front.Close(); rpc == "CreateUser" {
		var create v1.CreateUserRequest
		Must(0, proto.Unmarshal(*halfDone.Load(), &create))(t)
		created := &ev.UserCreated{UserId: cmp.Or(create.Id, "usr_0000nameless"), Roles: []string{"reviewer"}}
		e.StopAndAppend("directory", e.Admin.Actor(t), events.Wrap(created))
		e.Restart()
	}
}

func TestAnInterruptedImportOfPeopleIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	const people = 8
	for _, c := range []struct {
		rpc   string
		nth   int32
		kill  bool
		flags string
	}{
		{"CreateUser", 3, true, "-o links.csv"}, {"CreateUser", people, false, ""}, {"CreateCampaign", 1, true, ""},
		{"CreateSignInLink", 3, false, "-o links.csv"}, {"CreateSignInLink", people, true, ""},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			e, ctx, dir := Start(t), t.Context(), t.TempDir()
			file := "name,email,campaign\n"
			for i := range people / 2 {
				file += fmt.Sprintf("Ana,ana%d@example.org,Spring\nBen %[1]d,,Spring\n", i)
			}
			Must(0, os.WriteFile(filepath.Join(dir, "people.csv"), []byte(file), 0o600))(t)
			interruptImport(t, e, dir, c.rpc, c.nth, c.kill, c.flags)
			if c.rpc == "CreateSignInLink" {
				interruptImport(t, e, dir, "RevokeToken", 1, true, c.flags)
			}
			if c.flags == "" {
				c.flags = "> links.csv"
			}
			mustRun(t, dir, "engine import people people.csv --data '"+e.Options.DataDir+"' "+c.flags)

			links := map[string]string{}
			for _, row := range readCSV(t, filepath.Join(dir, "links.csv")) {
				links[row["id"]] = row["link"]
			}
			users := Must(e.Admin.ListUsers(ctx, new(v1.ListUsersRequest)))(t).Users[1:]
			if len(users) != people || len(links) != people {
				t.Fatalf("%d people gave %d users and %d links", people, len(users), len(links))
			}
			for _, user := range users {
				for _, token := range Must(e.Admin.ListTokens(ctx, &v1.ListTokensRequest{UserId: user.Id}))(t).Tokens {
					if printed := strings.Contains(links[user.Id], token.Id); printed == (token.RevokedAt != nil) {
						t.Errorf("a link that works must be the printed one, but printed is %v for %v", printed, token)
					}
				}
				if status, _, _ := Fetch(t, http.MethodGet, links[user.Id], nil); user.DisplayName == "" || status != http.StatusOK {
					t.Errorf("the link of %v gives %d", user, status)
				}
			}
			if left := Must(os.ReadDir(dir))(t); len(left) != 2 {
				t.Errorf("the folder has %v", left)
			}
		})
	}
}

func TestASheetOfLinksIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	e, dir := Start(t), t.TempDir()
	script := "printf 'name\\nAna\\n' | XDG_CACHE_HOME=$PWD engine import people - -o links.csv --data '" + e.Options.DataDir + "'"
	mustRun(t, dir, script)
	output, err := shell(dir, script).CombinedOutput()
	if rows := readCSV(t, filepath.Join(dir, "links.csv")); err == nil || !strings.Contains(string(output), "links.csv exists") || len(rows) != 1 {
		t.Errorf("a second run gave %v and %q, and left %v", err, output, rows)
	}
}
