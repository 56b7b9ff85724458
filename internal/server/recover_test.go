package server_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

func recoverAdmin(t *testing.T, e *Engine, options server.Options, revokeOthers bool) *Client {
	t.Helper()
	Must(server.RecoverAdmin(t.Context(), options, "", revokeOthers))(t)
	path := filepath.Join(options.DataDir, server.AdminTokenFile)
	if mode := Must(os.Stat(path))(t).Mode(); mode != 0o600 {
		t.Errorf("the token's file has mode %v", mode)
	}
	return e.Client(strings.TrimSpace(string(Must(os.ReadFile(path))(t))))
}

func TestAnAdminsTokenIsRecoveredFromAStoppedEngine(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana := e.User("Ana")
	if _, err := server.RecoverAdmin(ctx, e.Options, "", false); !errors.Is(err, store.ErrLocked) {
		t.Errorf("while the engine serves: %v", err)
	}
	e.Stop()
	if _, err := server.RecoverAdmin(ctx, e.Options, ana.ID, false); !errors.Is(err, refusal.WrongRole) {
		t.Errorf("for a reviewer: %v", err)
	}
	mistyped := server.Options{DataDir: filepath.Join(t.TempDir(), "mistyped")}
	_, err := server.RecoverAdmin(ctx, mistyped, "", false)
	if _, made := os.Stat(mistyped.DataDir); err == nil || !errors.Is(made, fs.ErrNotExist) {
		t.Errorf("a directory that is not there gives %v, and then %v", err, made)
	}

	revoking := recoverAdmin(t, e, e.Options, true)
	adding := recoverAdmin(t, e, e.Options, false)
	var kept []string
	for _, path := range Must(filepath.Glob(filepath.Join(e.Options.DataDir, server.ReplacedTokenFile("*"))))(t) {
		kept = append(kept, strings.TrimSpace(string(Must(os.ReadFile(path))(t))))
	}
	if len(kept) != 2 || !slices.Contains(kept, e.Admin.Token) || !slices.Contains(kept, revoking.Token) {
		t.Errorf("of the two earlier tokens, it kept %q", kept)
	}
	e.Restart()
	Refused(e.Admin.ListUsers(ctx, new(v1.ListUsersRequest)))(t, connect.CodeUnauthenticated, "unauthenticated", "revoked")
	Must(revoking.CreateUser(ctx, &v1.CreateUserRequest{DisplayName: "Ben"}))(t)
	ana.Actor(t)
	findings, notices := adding.AuditReport(t)
	if len(findings) > 0 || len(notices) != 2 || !strings.Contains(notices[0].Message, "revoked") || !strings.Contains(notices[1].Message, adding.Actor(t).TokenId) {
		t.Errorf("the audit finds %v, and notes %v", findings, notices)
	}
}

func TestAnAdminsTokenIsRecoveredFromAnExternalLogWhileItServes(t *testing.T) {
	t.Parallel()
	natsURL := storetest.Server(t)
	options := server.Options{DataDir: t.TempDir(), NATSURL: natsURL}
	for range 2 { // the first must not make one
		if _, err := server.RecoverAdmin(t.Context(), options, "", false); err == nil || !strings.Contains(err.Error(), "no log") {
			t.Errorf("with no log: %v", err)
		}
	}
	e := Start(t, func(o *server.Options) { o.NATSURL = natsURL })
	options.Now = e.Clock.Now
	e.Admin = recoverAdmin(t, e, options, true)
	e.AuditClean()
}
