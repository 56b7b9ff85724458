package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	pb "github.com/assize/assize/gen/assize/backup/v1"
	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/backup"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/signing"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

// restore moves an engine, and so its clients, to a restored copy.
func restore(t *testing.T, e *Engine, archive []byte, natsURL string) {
	t.Helper()
	e.Stop()
	e.Options.DataDir, e.Options.NATSURL = t.TempDir(), natsURL
	t.Cleanup(e.Stop)
	Must(backup.Restore(t.Context(), bytes.NewReader(archive), store.Options{Dir: e.Options.DataDir, URL: natsURL, Logger: e.Options.Logger}))(t)
	e.Restart()
}

// churn changes the directory, the key and the files until a call fails.
func churn(ctx context.Context, admin *Client, protocolID string) {
	for n := 0; ; n++ {
		user, err := admin.CreateUser(ctx, &v1.CreateUserRequest{DisplayName: "Ben"})
		_, tokenErr := admin.CreateToken(ctx, &v1.CreateTokenRequest{UserId: user.GetUser().GetId(), Label: "laptop"})
		_, keyErr := admin.RotateKey(ctx, new(v1.RotateKeyRequest))
		file, fileErr := admin.Upload(ctx, fmt.Append(nil, "file ", n))
		_, startErr := admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, Subject: &v1.Subject{
			Id: fmt.Sprint("file-", n), Title: "F", NoSubmitter: true,
			Artifacts: []*ev.Artifact{{Key: "f.txt", MediaType: "text/plain", Size: file.GetSize(), Sha256: file.GetSha256()}},
		}})
		if errors.Join(err, tokenErr, keyErr, fileErr, startErr) != nil {
			return
		}
	}
}

// This test does not run in parallel, because a cluster chooses its ports before it takes them.
func TestABackupUnderLoadRestoresWhole(t *testing.T) {
	for name, target := range map[string]func(*testing.T) string{
		"embedded": func(*testing.T) string { return "" },
		"cluster":  func(t *testing.T) string { return storetest.Cluster(t)[0].ClientURL() },
	} {
		t.Run(name, func(t *testing.T) {
			natsURL := target(t)
			e, ctx := Start(t), t.Context()
			panel, protocolID := e.Reviewers(3), e.Publish(PanelOf(3))
			key := Must(e.Admin.ListKeys(ctx, new(v1.ListKeysRequest)))(t).PublicKey
			old := e.Begin(protocolID, &v1.Subject{Id: "old", Artifacts: []*ev.Artifact{e.Upload("big.txt", "text/plain", bytes.Repeat([]byte("paper "), 300_000))}})
			for _, reviewer := range panel {
				e.Review(reviewer, old, "panel", Pass)
			}
			oldHead := e.Export(old).Record.Head.Hash
			Refused(e.User("Auditor", "auditor", "platform").TakeBackup(ctx))(t, connect.CodePermissionDenied, "wrong_role")

			loaded, stop := context.WithCancel(ctx)
			acks := make(chan Acknowledged)
			var load sync.WaitGroup
			for worker := range 8 {
				load.Go(func() { RunProcesses(loaded, e.Admin, panel, protocolID, fmt.Sprint(worker), acks) })
			}
			load.Go(func() { churn(loaded, e.Admin, protocolID) })
			var promised []Acknowledged
			for range 200 {
				promised = append(promised, <-acks)
			}
			go func() {
				for range acks {
					continue
				}
			}()
			archive, err := e.Admin.TakeBackup(ctx)
			stop()
			load.Wait()
			close(acks)
			restore(t, e, Must(archive, err)(t), natsURL)

			if token := Must(os.ReadFile(filepath.Join(e.Options.DataDir, server.AdminTokenFile)))(t); strings.TrimSpace(string(token)) != e.Admin.Token {
				t.Error("the admin's token was not restored")
			}
			e.AuditClean()
			for _, ack := range promised {
				found := ack.AssignmentID == ""
				for _, assignment := range Must(e.Admin.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: ack.ProcessID}))(t).Process.Assignments {
					found = found || assignment.Id == ack.AssignmentID && (assignment.Answer != nil || !ack.Answered)
				}
				if !found {
					t.Errorf("lost %+v", ack)
				}
			}
			for _, user := range Must(e.Admin.ListUsers(ctx, &v1.ListUsersRequest{PageSize: 1000}))(t).Users {
				if user.DisplayName == "" {
					t.Errorf("%s has no profile", user.Id)
				}
				for _, token := range Must(e.Admin.ListTokens(ctx, &v1.ListTokensRequest{UserId: user.Id}))(t).Tokens {
					if user.DisplayName == "Ben" && token.Label != "laptop" {
						t.Errorf("%s has no record", token.Id)
					}
				}
			}
			for _, process := range Must(e.Admin.ListProcesses(ctx, &v1.ListProcessesRequest{PageSize: 1000}))(t).Processes {
				Must(audit.Verify(e.Export(process.Id), publiclog.Trust{Key: key}))(t) // with its files
			}
			if head := e.Export(old).Record.Head.Hash; head != oldHead {
				t.Errorf("the old record's head is %s, and was %s", head, oldHead)
			}
			e.Review(panel[0], e.Begin(protocolID, &v1.Subject{Id: "new"}), "panel", Pass)
			e.User("Cleo") // appends to a restored aggregate
			e.Stop()
			e.Restart()
			e.AuditClean()
		})
	}
}

func TestSubscribersNoticeARestoredLog(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t, AllowLoopbackWebhooks), t.Context()
	h := e.AddEndpoint(true, func(_ *http.Request, subject string) bool { return subject != "s0" })
	e.BeginPanels(0, 3)
	h.AwaitAccepted(2)
	first := Must(e.Admin.TakeBackup(ctx))(t)
	e.BeginPanels(3, 4)
	seen := e.Admin.WatchFeed(t, &v1.WatchRequest{FromStart: true}).Take(4)

	restore(t, e, first, "")
	e.BeginPanels(10, 15) // so that the new log is longer than the old one was
	restore(t, e, Must(e.Admin.TakeBackup(ctx))(t), "")

	if next := e.Admin.WatchFeed(t, &v1.WatchRequest{Cursor: seen[1].Cursor}).Take(2); next[0].ID != seen[2].ID || next[1].Subject != "s10" {
		t.Errorf("a cursor from before the backup goes on with %+v", next)
	}
	_, err := Must(e.Admin.Watch(ctx, &v1.WatchRequest{Cursor: seen[3].Cursor}))(t).Receive()
	Refused(0, err)(t, connect.CodeFailedPrecondition, "stale_cursor", "restored")
	_, advice, _ := strings.Cut(err.Error(), "go on from the cursor ")
	rejoin, _, _ := strings.Cut(advice, ",")
	if next := e.Admin.WatchFeed(t, &v1.WatchRequest{Cursor: rejoin}).Take(1); next[0].Subject != "s10" {
		t.Errorf("the advised cursor goes on with %+v", next)
	}
	Await(t, "the webhook has the new events, and still retries the old one", func() bool {
		e.Clock.Advance(time.Second)
		accepted := h.Accepted()
		return accepted["s10"]*accepted["s11"]*accepted["s12"]*accepted["s13"]*accepted["s14"] > 0 && h.Tried()["s0"] > 2
	})
}

// A backup reads the buckets after it has fixed the log's end, so a position in one can be beyond that end.
func TestPositionsBeyondABackupsEndLoseNothing(t *testing.T) {
	t.Parallel()
	ctx, natsURL := t.Context(), storetest.Server(t)
	e := Start(t, AllowLoopbackWebhooks, func(o *server.Options) { o.NATSURL = natsURL })
	h := e.AddEndpoint(true, AcceptAll)
	st := Must(store.Open(ctx, store.Options{Dir: t.TempDir(), URL: natsURL}))(t)
	defer st.Close()
	e.BeginPanels(0, 2)
	header := &pb.Header{Entries: Must(st.Log().Head(ctx))(t), SigningKey: Must(os.ReadFile(filepath.Join(e.Options.DataDir, signing.KeyFile)))(t)}
	e.BeginPanels(2, 4)
	h.AwaitAccepted(4)
	e.Stop()
	var archive bytes.Buffer
	Must(0, backup.Write(ctx, &archive, st, header, func(_, _ uint64) {}))(t)

	restore(t, e, archive.Bytes(), "")
	e.BeginPanels(4, 8)
	Await(t, "the new events are accepted", func() bool {
		e.Clock.Advance(time.Second)
		got, _ := h.Accepted().Count()
		return got == 8
	})
	if _, requests := h.Accepted().Count(); requests > 8+2 { // the stop may have cut off the note of the last two
		t.Errorf("the webhook started again: %v", h.Accepted())
	}
}
