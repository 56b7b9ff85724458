package server_test

import (
	"bytes"
	"database/sql"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/repository"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/signing"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

func TestRecordsAndReceiptsOutliveARotation(t *testing.T) {
	e, ctx := Start(t), t.Context()
	publicKey := func() string { return Must(e.Admin.ListKeys(ctx, new(v1.ListKeysRequest)))(t).PublicKey }
	ana := e.User("Ana")
	id := e.Begin(e.Publish(panelOf(1)), &v1.Subject{Id: "s", Artifacts: []*ev.Artifact{e.Upload("paper", "text/plain", []byte("A paper."))}})
	submitted := e.Review(ana, id, "panel", pass)
	if again := Must(ana.GetAssignment(ctx, &v1.GetAssignmentRequest{ProcessId: id, AssignmentId: submitted.Assignment.Id}))(t); !proto.Equal(again.Receipt, submitted.Receipt) {
		t.Errorf("the receipt was %v and is now %v", submitted.Receipt, again.Receipt)
	}
	key, before := publicKey(), e.Export(id)
	keyFile := filepath.Join(e.Options.DataDir, signing.KeyFile)
	oldKey := Must(os.ReadFile(keyFile))(t)
	rotated := Must(e.Admin.RotateKey(ctx, new(v1.RotateKeyRequest)))(t).Key.PublicKey
	e.Stop()
	e.Restart()
	after := e.Export(id)
	if after.Record.Head.PublicKey != rotated || rotated == key || publicKey() != key {
		t.Errorf("signed by %s after a rotation from %s to %s", after.Record.Head.PublicKey, key, rotated)
	}
	for _, record := range []*audit.Parsed{before, after} {
		verified := Must(audit.Verify(record, key))(t)
		if err := verified.CheckReceipt(submitted.Receipt); err != nil || verified.Files != 1 {
			t.Errorf("%d files, and the receipt gives %v", verified.Files, err)
		}
	}

	e.Stop()
	if files := filesHolding(t, e.Options.DataDir, string(bytes.Split(Must(os.ReadFile(keyFile))(t), []byte("\n"))[1])); len(files) != 1 {
		t.Errorf("the private key is in %v", files)
	}
	for _, spoil := range []func() error{func() error { return os.WriteFile(keyFile, oldKey, 0o600) }, func() error { return os.Remove(keyFile) }} {
		Must(0, spoil())(t)
		if _, err := server.Start(ctx, e.Options); !errors.Is(err, signing.ErrWrongKey) {
			t.Fatalf("starting without the key gave %v", err)
		}
	}
	e.Options.ReplaceLostKey = true
	e.Restart()
	if _, err := audit.Verify(e.Export(id), key); err == nil {
		t.Error("a key that nobody endorsed passes for the old one")
	}
	Must(audit.Verify(e.Export(id), publicKey()))(t)
	Must(audit.Verify(before, key))(t)
	e.AuditClean()
}

func findings(t *testing.T, by *Client) (text string) {
	t.Helper()
	stream := Must(by.AuditLog(t.Context(), new(v1.AuditLogRequest)))(t)
	defer stream.Close()
	for {
		progress, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return text
		}
		for _, found := range Must(progress, err)(t).Findings {
			text += found.Message + "\n"
		}
	}
}

func TestTheWholeLogAuditFindsFalseFacts(t *testing.T) {
	natsURL, ctx := storetest.Server(t), t.Context()
	e := Start(t, func(o *server.Options) { o.NATSURL = natsURL })
	ana, outsider, both := e.User("Ana"), e.User("Outsider"), e.User("Both", "reviewer", "auditor")
	campaign, protocolID := e.Campaign(ana), e.Publish(escalation(t))
	st := Must(store.Open(ctx, store.Options{Dir: t.TempDir(), URL: natsURL}))(t)
	defer st.Close()

	// Each forgery repeats, on a process of its own, a claim that Ana really made.
	model := e.Begin(protocolID, &v1.Subject{Id: "model", CampaignId: campaign})
	e.Claim(ana, model, "panel")
	claim := commits(t, e, model)[1]
	Must(e.Admin.UpdateCampaignReviewers(ctx, &v1.UpdateCampaignReviewersRequest{CampaignId: campaign, RemoveUserIds: []string{ana.ID}}))(t)
	e.AuditClean()
	forge := func(want string, change func(*ev.Commit, *ev.SeatClaimed)) {
		t.Helper()
		id := e.Begin(protocolID, &v1.Subject{Id: want, CampaignId: campaign})
		at, forged := Must(repository.New(st.Log(), time.Now).Process(ctx, id, nil))(t).At, proto.CloneOf(claim)
		forged.Aggregate = events.Processes.Aggregate(id)
		change(forged, forged.Events[0].GetSeatClaimed())
		data, _, err := at.Seal(forged)
		Must(st.Log().Append(ctx, forged.Aggregate, at.Seq, Must(data, err)(t)))(t)
		if got := findings(t, e.Admin); !strings.Contains(got, want) {
			t.Errorf("found %q, want %q", got, want)
		}
		if got := findings(t, both); got == "" || strings.Contains(got, want) {
			t.Errorf("a reviewer is told %q", got)
		}
	}
	forge("the directory said", func(c *ev.Commit, claimed *ev.SeatClaimed) { c.Actor.UserId, claimed.UserId = outsider.ID, outsider.ID })
	forge("the log had only", func(_ *ev.Commit, claimed *ev.SeatClaimed) { claimed.Facts.DirectoryVersion += 100 })
	forge("not one that was issued", func(c *ev.Commit, _ *ev.SeatClaimed) { c.Actor.TokenId = "tok_0000000000" })
	forge("out of date", func(c *ev.Commit, claimed *ev.SeatClaimed) { c.Time.Seconds += 600; claimed.HoldUntil.Seconds += 600 })
	forge("where the rules give", func(_ *ev.Commit, claimed *ev.SeatClaimed) { claimed.Hidden = nil })
}

func TestTheWholeLogAuditFindsAWrongView(t *testing.T) {
	e := Start(t)
	protocolID, ana := e.Publish(panelOf(1)), e.User("Ana")
	e.Review(ana, e.Begin(protocolID, &v1.Subject{Id: "done"}), "panel", pass)
	lapsing := e.Begin(protocolID, &v1.Subject{Id: "running"})
	e.Claim(ana, lapsing, "panel")
	e.Clock.Advance(3 * time.Hour)
	e.Claim(ana, lapsing, "panel")
	view := filepath.Join(e.Options.DataDir, projection.File)
	for statement, want := range map[string]string{
		`UPDATE processes SET outcome = 2`:                                      "columns are wrong",
		`UPDATE assignments SET status = 3 WHERE status = 2`:                    "assignments differ",
		`UPDATE processes SET head_hash = zeroblob(32)`:                         "differs from the log",
		`DELETE FROM processes WHERE subject_id = 'running'`:                    "the view has 1 processes",
		`UPDATE processes SET progress = (SELECT max(progress) FROM processes)`: "differs from the log",
	} {
		e.AuditClean()
		db := Must(sql.Open("sqlite", view+"?_pragma=busy_timeout(10000)"))(t)
		Must(db.ExecContext(t.Context(), statement))(t)
		Must(0, db.Close())(t)
		if got := findings(t, e.Admin); !strings.Contains(got, want) {
			t.Errorf("after %s: found %q, want %q", statement, got, want)
		}
		e.Stop()
		Must(0, os.Remove(view))(t)
		e.Restart()
	}
}
