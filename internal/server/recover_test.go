package server_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

func auditReport(t *testing.T, admin *Client) (findings, notices []*v1.Finding) {
	t.Helper()
	stream := Must(admin.AuditLog(t.Context(), new(v1.AuditLogRequest)))(t)
	defer stream.Close()
	for {
		progress := Must(stream.Receive())(t)
		if findings, notices = append(findings, progress.Findings...), append(notices, progress.Notices...); progress.Done {
			return findings, notices
		}
	}
}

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
	e.Restart()
	Refused(e.Admin.ListUsers(ctx, new(v1.ListUsersRequest)))(t, connect.CodeUnauthenticated, "unauthenticated", "revoked")
	Must(revoking.CreateUser(ctx, &v1.CreateUserRequest{DisplayName: "Ben"}))(t)
	actorOf(t, ana)
	findings, notices := auditReport(t, adding)
	if len(findings) > 0 || len(notices) != 2 || !strings.Contains(notices[0].Message, "revoked") || !strings.Contains(notices[1].Message, actorOf(t, adding).TokenId) {
		t.Errorf("the audit finds %v, and notes %v", findings, notices)
	}
}

func TestAnAdminsTokenIsRecoveredFromAnExternalLogWhileItServes(t *testing.T) {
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

func TestTheAuditNamesWhatWasRecordedWithoutAuthority(t *testing.T) {
	e := Start(t)
	ana, admin := e.User("Ana"), actorOf(t, e.Admin)
	id := e.Begin(e.Publish(panelOf(1)), &v1.Subject{Id: "s"})
	claim := e.Claim(ana, id, "panel").Assignment
	forged := []struct {
		aggregate string
		actor     *ev.Actor
		events    []*ev.Event
		mention   string
	}{
		{events.Directory, nil, directory.FirstAdmin("usr_0000000001", "tok_0000000001"), "names no actor"},
		{events.Directory, nil, events.Wrap(&ev.TokenIssued{TokenId: "tok_0000000002", UserId: admin.UserId}), "names no actor"},
		{events.Directory, nil, events.Wrap(&ev.AdminRecovered{TokenId: "tok_0000000003", UserId: ana.ID}), "is not an admin"},
		{events.Directory, admin, events.Wrap(&ev.AdminRecovered{TokenId: "tok_0000000004", UserId: admin.UserId}), "names an actor"},
		{events.Directory, nil, events.Wrap(&ev.AdminRecovered{TokenId: "tok_0000000005", UserId: admin.UserId}, &ev.UserCreated{UserId: "usr_0000000002", Roles: []string{"admin"}}), "names no actor"},
		{events.Directory, actorOf(t, ana), events.Wrap(&ev.UserErased{UserId: "usr_0000000002"}), "admin role"},
		{events.Processes.Aggregate(id), nil, events.Wrap(&ev.ClaimReleased{AssignmentId: claim.Id, Cause: ev.ReleaseCause_RELEASE_CAUSE_USER_ERASED}, &ev.SeatOpened{NodeId: "panel", Seat: 1}), "has been erased"},
	}
	for _, commit := range forged {
		appendStopped(t, e, commit.aggregate, commit.actor, commit.events)
	}
	e.Restart()
	findings, _ := auditReport(t, e.Admin)
	if len(findings) != len(forged) {
		t.Fatalf("the audit finds %v", findings)
	}
	for i, found := range findings {
		if !strings.Contains(found.Message, forged[i].mention) {
			t.Errorf("%v does not mention %q", found, forged[i].mention)
		}
	}
}
