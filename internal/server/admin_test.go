package server_test

import (
	"cmp"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/signing"
	"github.com/assize/assize/internal/store/storetest"
)

const pendingFile = server.AdminTokenFile + ".pending"

func randomSecret() string { return rand.Text() + rand.Text() }

func giveFile(t *testing.T, dir, name, text string) {
	t.Helper()
	Must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))(t)
}

// wantTokenFile checks that a directory's only file of an admin's token is admin.token with this text.
func wantTokenFile(t *testing.T, dir, text string) {
	t.Helper()
	files := Must(filepath.Glob(filepath.Join(dir, server.AdminTokenFile+"*")))(t)
	if got := string(Must(os.ReadFile(filepath.Join(dir, server.AdminTokenFile)))(t)); got != text || len(files) != 1 {
		t.Errorf("admin.token holds %q, want %q; the files are %v", got, text, files)
	}
}

// restartForWarnings restarts an engine, stops it, and returns its warnings.
func restartForWarnings(e *Engine, whileServing func()) string {
	var warnings strings.Builder
	e.Stop()
	e.Options.Logger = slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	e.Restart()
	whileServing()
	e.Stop()
	return warnings.String()
}

func TestAGivenFileHoldsTheFirstAdminsToken(t *testing.T) {
	t.Parallel()
	for name, secret := range map[string]string{
		"base64":           "q3/Zx+0Lr8mVt1Yb7KcE5uHn2WdPa9sJf4GiOe6TkXA=",
		"another engine's": identity.NewFirstSecret(time.Now()),
		"like an id":       "tok_9d2b7c41e05fa8361bc97e0d4a52f813",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := Start(t, func(o *server.Options) { giveFile(t, o.DataDir, server.AdminTokenFile, secret+"\r\n") })
			if e.User("Ana"); e.Admin.Actor(t).TokenId == secret {
				t.Error("the secret is the token's id, which records show")
			}
			Refused(e.Client(secret[:len(secret)-1]+"_").GetCaller(t.Context(), new(v1.GetCallerRequest)))(t, connect.CodeUnauthenticated, "unauthenticated")
			if warnings := restartForWarnings(e, e.AuditClean); strings.Contains(warnings, "admin token") {
				t.Errorf("it warns: %s", warnings)
			}
			wantTokenFile(t, e.Options.DataDir, secret+"\r\n")
		})
	}
}

func TestAFirstStartRefusesABadTokenAndLeavesItsFile(t *testing.T) {
	t.Parallel()
	options := server.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}
	for _, tc := range []struct{ file, variable, want string }{
		{file: "", want: "admin.token: the token has 0 characters"},
		{file: randomSecret(), variable: randomSecret(), want: "hold different tokens"},
	} {
		giveFile(t, options.DataDir, server.AdminTokenFile, tc.file)
		options.AdminToken = tc.variable
		if _, err := server.Start(t.Context(), options); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Fatalf("got %v, want %s", err, tc.want)
		}
		wantTokenFile(t, options.DataDir, tc.file)
	}
	Start(t, func(o *server.Options) { o.DataDir = options.DataDir }).AuditClean()
}

func TestALaterStartAdoptsNoToken(t *testing.T) {
	t.Parallel()
	e, ctx, other := Start(t), t.Context(), randomSecret()
	ana, boss := e.User("Ana"), e.User("Boss", "admin")
	Must(boss.RevokeToken(ctx, &v1.RevokeTokenRequest{TokenId: e.Admin.Actor(t).TokenId}))(t)
	e.Stop()
	e.Options.AdminToken = other
	if _, err := server.Start(ctx, e.Options); err == nil || !strings.Contains(err.Error(), "ASSIZE_ADMIN_TOKEN is not a token of this log") {
		t.Fatalf("with another token in the variable: %v", err)
	}
	for _, tc := range []struct{ file, variable, want string }{
		{file: other, want: "admin.token cause=.unauthenticated: this engine does not know"},
		{file: boss.Token, variable: e.Admin.Token, want: "ASSIZE_ADMIN_TOKEN cause=.unauthenticated: this token was revoked"},
		{file: boss.Token, variable: ana.Token, want: "ASSIZE_ADMIN_TOKEN cause=.it does not carry the admin role"},
	} {
		giveFile(t, e.Options.DataDir, server.AdminTokenFile, tc.file)
		e.Options.AdminToken = tc.variable
		warnings := restartForWarnings(e, func() {
			if _, err := e.Client(cmp.Or(tc.variable, tc.file)).CreateUser(ctx, &v1.CreateUserRequest{DisplayName: "Eve"}); err == nil {
				t.Errorf("%s: the token is an admin's", tc.want)
			}
		})
		if !regexp.MustCompile(tc.want).MatchString(warnings) || strings.Count(warnings, "admin token") != 1 {
			t.Errorf("it warns %q, want %s", warnings, tc.want)
		}
		wantTokenFile(t, e.Options.DataDir, tc.file)
	}
}

func TestAFirstStartThatCrashedIsFinished(t *testing.T) {
	t.Parallel()
	// Before the commit.
	secret := identity.NewFirstSecret(time.Now()) + "\n"
	e := Start(t, func(o *server.Options) { giveFile(t, o.DataDir, pendingFile, secret) })
	dir := e.Options.DataDir
	wantTokenFile(t, dir, secret)
	// After it.
	Must(0, os.Rename(filepath.Join(dir, server.AdminTokenFile), filepath.Join(dir, pendingFile)))(t)
	restartForWarnings(e, e.AuditClean)
	wantTokenFile(t, dir, secret)
	// After another engine's.
	giveFile(t, dir, pendingFile, identity.NewFirstSecret(time.Now()))
	restartForWarnings(e, e.AuditClean)
	wantTokenFile(t, dir, secret)
}

func TestEnginesThatRaceKeepTheirGivenTokens(t *testing.T) {
	t.Parallel()
	plain, formed := randomSecret(), identity.NewFirstSecret(time.Now())
	for name, secrets := range map[string][]string{"one": {plain, plain}, "one with an id": {formed, formed}, "two": {plain, randomSecret()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			natsURL, keyFile := storetest.Server(t), filepath.Join(t.TempDir(), signing.KeyFile)
			dirs, engines, failures := []string{t.TempDir(), t.TempDir()}, make([]*server.Server, 2), make([]error, 2)
			var starting sync.WaitGroup
			for i, dir := range dirs {
				giveFile(t, dir, server.AdminTokenFile, secrets[i])
				starting.Go(func() {
					engines[i], failures[i] = server.Start(t.Context(), server.Options{DataDir: dir, Listen: "127.0.0.1:0", NATSURL: natsURL, KeyFile: keyFile, Logger: slog.New(slog.DiscardHandler)})
				})
			}
			starting.Wait()
			Must(0, errors.Join(failures...))(t)
			working := map[string]bool{}
			for i, engine := range engines {
				wantTokenFile(t, dirs[i], secrets[i])
				if _, err := NewClient(engine.URL, secrets[i]).ListUsers(t.Context(), new(v1.ListUsersRequest)); err == nil {
					working[secrets[i]] = true
				} else if secrets[0] == secrets[1] {
					t.Error(err)
				}
				Must(0, engine.Close())(t)
			}
			if len(working) != 1 {
				t.Errorf("%d tokens work", len(working))
			}
		})
	}
}
