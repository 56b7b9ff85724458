package signing_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/signing"
	"github.com/assize/assize/internal/store/storetest"
)

func policyOf(t *testing.T, lines ...string) *publiclog.Policy {
	t.Helper()
	return Must(publiclog.ParsePolicy(strings.Join(lines, "\n")))(t)
}

func TestAWitnessCosignsOneHistoryAndRefusesAnother(t *testing.T) {
	t.Parallel()
	witness, ctx := StartWitness(t, "north"), t.Context()
	policy := policyOf(t, witness.Line, "quorum north")
	keepLog, logged := KeepLog(t)
	awaitLog := func(text string) {
		Await(t, "the log says "+text, func() bool { return strings.Contains(logged(), text) })
	}
	e := Start(t, keepLog, func(o *server.Options) { o.WitnessPolicy = policy })
	first := e.Keys()
	awaitLog("have its operator add " + first.NoteKey)
	witness.Admit(first.NoteKey)

	ana, id := e.User("Ana"), e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s"})
	archive := Must(e.Admin.TakeBackup(ctx))(t)
	verify := func(policy *publiclog.Policy) (*audit.Verified, error) {
		return audit.Verify(e.Export(id), publiclog.Trust{Key: first.PublicKey, Policy: policy})
	}
	e.Review(ana, id, "panel", Fail)
	if in := Must(verify(policy))(t).Included; in.Witnesses[0] != "north" || time.Since(in.WitnessedAt).Abs() > time.Hour {
		t.Errorf("witnessed by %v at %v", in.Witnesses, in.WitnessedAt)
	}
	Must(0, policy.Check(CheckpointOf(t, e.URL())))(t)
	e.AwaitMetric("assize_unwitnessed_commits 0")

	// A rotation needs the witness to learn the new key, and no change to a verifier's policy.
	Must(e.Admin.RotateKey(ctx, new(v1.RotateKeyRequest)))(t)
	witness.Admit(e.Keys().NoteKey)
	id, rejected := e.Begin(e.Process(id).ProtocolId, &v1.Subject{Id: "t"}), id
	Must(verify(policyOf(t, "log "+first.NoteKey, witness.Line, "quorum north")))(t)

	// The restored log is shorter than the witnessed one at first, and then as long.
	id = rejected
	e.Restore(archive)
	awaitLog("commits, and the log has")
	e.Review(ana, id, "panel", Pass)
	for _, more := range []int{0, 1, 1, 5} {
		e.Reviewers(more)
		if _, err := verify(policy); !errors.Is(err, publiclog.ErrNotWitnessed) {
			t.Fatalf("the second history gives %v", err)
		}
	}
	e.AwaitMetric(`assize_witness_requests_total{result="refused",witness="north"}`)

	change := &v1.ChangeOriginRequest{PreviousOrigin: first.Origin, Reason: "The disk failed."}
	renamed := Must(e.Admin.ChangeOrigin(ctx, change))(t)
	if again := Must(e.Admin.ChangeOrigin(ctx, change))(t); again.Origin != renamed.Origin || renamed.Origin == first.Origin {
		t.Errorf("the origin went from %s to %s, and on a repeat to %s", first.Origin, renamed.Origin, again.Origin)
	}
	witness.Admit(renamed.NoteKey)
	for _, unaware := range []*publiclog.Policy{policy, policyOf(t, "log "+first.NoteKey, witness.Line, "quorum north")} {
		if _, err := verify(unaware); err == nil || !strings.Contains(err.Error(), "may have started another history") {
			t.Errorf("under the new origin: %v", err)
		}
	}
	Must(verify(policyOf(t, "log "+first.NoteKey, "log "+renamed.NoteKey, witness.Line, "quorum north")))(t)
	e.AuditClean()
}

func TestASilentWitnessHoldsUpNoCommandAndNoCheckpoint(t *testing.T) {
	t.Parallel()
	asked := make(chan struct{}, 100)
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		asked <- struct{}{}
		<-r.Context().Done()
	}))
	t.Cleanup(silent.Close)
	working, other := StartWitness(t, "south"), StartWitness(t, "mute")
	other.Stop()
	policy := policyOf(t, working.Line, regexp.MustCompile(`http://.*`).ReplaceAllString(other.Line, silent.URL), "group either any south mute", "quorum either")
	e := Start(t, func(o *server.Options) { o.WitnessPolicy = policy })
	<-asked
	id := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s"})
	size := int64(Must(e.Admin.GetLag(t.Context(), new(v1.GetLagRequest)))(t).LogSequence)
	Await(t, "the checkpoint has the start", func() bool { return CheckpointOf(t, e.URL()).N == size })
	working.Admit(e.Keys().NoteKey)
	e.AwaitMetric(`assize_witness_requests_total{result="silent",witness="mute"}`)
	trust := publiclog.Trust{Key: e.Keys().PublicKey, Policy: policy}
	Must(audit.Verify(e.Export(id), trust))(t)

	// The last cosigned checkpoint outlasts a restart.
	Await(t, "the checkpoint is stored", func() bool { return len(FilesHolding(t, e.Options.DataDir, "— south.example.org")) > 0 })
	working.Stop()
	e.Stop()
	e.Restart()
	Await(t, "the record is witnessed", func() bool { return policy.Check(CheckpointOf(t, e.URL())) == nil })
}

func TestEnginesShareAWitnessAndAProjectorNeedsNoKey(t *testing.T) {
	t.Parallel()
	witness := StartWitness(t, "east")
	policy, keyFile := policyOf(t, witness.Line, "quorum east"), filepath.Join(t.TempDir(), signing.KeyFile)
	e := Start(t, func(o *server.Options) { o.NATSURL, o.WitnessPolicy, o.KeyFile = storetest.Server(t), policy, keyFile })
	witness.Admit(e.Keys().NoteKey)
	another := func(start func(context.Context, server.Options) (*server.Server, error), keyFile string) *server.Server {
		options := e.Options
		options.DataDir, options.KeyFile = t.TempDir(), keyFile
		started := Must(start(t.Context(), options))(t)
		t.Cleanup(func() { Must(0, started.Close())(t) })
		return started
	}
	servers := []*server.Server{e.Server, another(server.Start, keyFile), another(server.StartProjector, keyFile), another(server.StartProjector, "")}
	protocolID, trust := e.Publish(PanelOf(1)), publiclog.Trust{Key: e.Keys().PublicKey, Policy: policy}
	var id string
	for i := range 6 {
		id = e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i)})
		stream := Must(NewClient(servers[i%2].URL, e.Admin.Token).ExportRecord(t.Context(), &v1.ExportRecordRequest{ProcessId: id}))(t)
		Must(audit.Verify(Must(audit.ReadRecord(bytes.NewReader(Must(stream.Receive())(t).Chunk)))(t), trust))(t)
		Must(0, stream.Close())(t)
	}
	want := CheckpointOf(t, servers[1].URL()).Checkpoint
	for _, s := range servers {
		Await(t, "each server has the cosigned checkpoint", func() bool {
			opened, err := trust.Open(CheckpointOf(t, s.URL()).Note, e.Keys().Keys)
			return err == nil && opened.Checkpoint == want
		})
	}
}
