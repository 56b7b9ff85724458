package signing_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/signing"
)

func TestRecordsAndReceiptsOutliveARotation(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	publicKey := func() string { return Must(e.Admin.ListKeys(ctx, new(v1.ListKeysRequest)))(t).PublicKey }
	ana := e.User("Ana")
	id := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s", Artifacts: []*ev.Artifact{e.Upload("paper", "text/plain", []byte("A paper."))}})
	submitted := e.Review(ana, id, "panel", Pass)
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
		verified := Must(audit.Verify(record, publiclog.Trust{Key: key}))(t)
		if err := verified.CheckReceipt(submitted.Receipt); err != nil || verified.Files != 1 {
			t.Errorf("%d files, and the receipt gives %v", verified.Files, err)
		}
	}

	e.Stop()
	if files := FilesHolding(t, e.Options.DataDir, string(bytes.Split(Must(os.ReadFile(keyFile))(t), []byte("\n"))[1])); len(files) != 1 {
		t.Errorf("the private key is in %v", files)
	}
	for _, spoil := range []func() error{func() error { return os.WriteFile(keyFile, oldKey, 0o600) }, func() error { return os.Remove(keyFile) }} {
		Must(0, spoil())(t)
		if _, err := server.Start(ctx, e.Options); !errors.Is(err, signing.ErrWrongKey) {
			t.Fatalf("starting without the key gave %v", err)
		}
	}
	keepLog, logged := KeepLog(t)
	keepLog(&e.Options)
	e.Options.ReplaceLostKey = true
	e.Restart()
	WantMentions(t, []string{logged()}, "ASSIZE_REPLACE_LOST_KEY is set")
	if _, err := audit.Verify(e.Export(id), publiclog.Trust{Key: key}); err == nil {
		t.Error("a key that nobody endorsed passes for the old one")
	}
	Must(audit.Verify(e.Export(id), publiclog.Trust{Key: publicKey()}))(t)
	Must(audit.Verify(before, publiclog.Trust{Key: key}))(t)
	e.AuditClean()
}

func TestAReceiptHoldsInTheRetriesThatCarryItsAnswer(t *testing.T) {
	t.Parallel()
	e := Start(t)
	ana, ben, id := e.User("Ana"), e.User("Ben"), e.Begin(e.Publish(PanelOf(3)), &v1.Subject{Id: "s"})
	carried, dropped := e.Review(ana, id, "panel", Pass).Receipt, e.Review(ben, id, "panel", Fail).Receipt
	retry := func(dropUserIDs ...string) *audit.Verified {
		id = Must(e.Admin.RetryProcess(t.Context(), &v1.RetryProcessRequest{ProcessId: id, Reason: "More time.", DropUserIds: dropUserIDs}))(t).Started.Process.Id
		return Must(audit.Verify(e.Export(id), publiclog.Trust{Key: e.Keys().PublicKey}))(t)
	}
	e.Clock.Advance(time.Hour)
	if err := retry(ben.ID).CheckReceipt(dropped); err == nil || !strings.Contains(err.Error(), "it was dropped, because") {
		t.Errorf("the dropped answer's receipt gives %v", err)
	}
	Must(e.Admin.CancelProcess(t.Context(), &v1.CancelProcessRequest{ProcessId: id, Reason: "A mistake."}))(t)
	last, stored := retry(), e.StoredCommits()
	subject := last.Processes[0].Started.Subject
	subject.BodyMd = "Another paper."
	if err := last.CheckReceipt(carried); err == nil || !strings.Contains(err.Error(), "another subject") {
		t.Errorf("a retry of another subject gives %v", err)
	}
	subject.BodyMd = ""
	reissued := Must(ana.GetAssignment(t.Context(), &v1.GetAssignmentRequest{ProcessId: id, AssignmentId: carried.AssignmentId}))(t).Receipt
	for _, receipt := range []*v1.Receipt{carried, reissued} {
		if err := last.CheckReceipt(receipt); err != nil || fmt.Sprintf("%x", sha256.Sum256(stored[receipt.LogIndex])) != receipt.CommitHash {
			t.Errorf("%v gives %v", receipt, err)
		}
	}
}
