package server_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/audit/publiclog/publiclogtest"
	"github.com/assize/assize/internal/backup"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
)

// fixtures holds a folder for each stored format: what a released engine wrote.
// A folder is never changed, and every later version must pass on all of them.
const fixtures = "../../testdata"

// A manifest is what a fixture's reader needs to know beyond its files.
type manifest struct {
	Elapsed       time.Duration   `json:"elapsed_ns"`
	PublicKey     string          `json:"public_key"`
	ReviewerToken string          `json:"reviewer_token"`
	Receipt       json.RawMessage `json:"receipt"`
	// Running has a seat that the reviewer holds, with a draft and a file.
	Running string `json:"running_process_id"`
}

func TestWhatEachReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	folders := Must(filepath.Glob(filepath.Join(fixtures, "format-*")))(t)
	if len(folders) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, folder := range folders {
		var facts manifest
		Must(0, json.Unmarshal(Must(os.ReadFile(filepath.Join(folder, "manifest.json")))(t), &facts))(t)
		t.Run(filepath.Base(folder)+" as a data directory", func(t *testing.T) {
			archive := Must(zip.OpenReader(filepath.Join(folder, "data.zip")))(t)
			defer archive.Close()
			checkFixture(t, folder, facts, func(dir string) { Must(0, os.CopyFS(dir, archive))(t) })
		})
		t.Run(filepath.Base(folder)+" as a backup", func(t *testing.T) {
			checkFixture(t, folder, facts, func(dir string) {
				archive := Must(os.ReadFile(filepath.Join(folder, "assize.backup")))(t)
				Must(backup.Restore(t.Context(), bytes.NewReader(archive), store.Options{Dir: dir}))(t)
			})
		})
	}
}

func checkFixture(t *testing.T, folder string, facts manifest, fill func(dir string)) {
	ctx, clock := t.Context(), new(Clock)
	clock.Advance(facts.Elapsed)
	e := Start(t, func(o *server.Options) { fill(o.DataDir); o.Now = clock.Now })
	e.AuditClean()
	want, _ := publiclogtest.Log(t, directory.FirstOrigin(facts.PublicKey), e.SigningKey(), e.StoredCommits())
	if got := CheckpointOf(t, e.URL()); got.Note != want.Note {
		t.Errorf("the first start gives the checkpoint\n%s\nand its commits give\n%s", got.Note, want.Note)
	}

	receipt, receipts := new(v1.Receipt), 0
	Must(0, protojson.Unmarshal(facts.Receipt, receipt))(t)
	for _, path := range Must(filepath.Glob(filepath.Join(folder, "records", "*.json")))(t) {
		file := Must(os.Open(path))(t)
		stored := Must(audit.Verify(Must(audit.ReadRecord(file))(t), publiclog.Trust{Key: facts.PublicKey}))(t)
		Must(0, file.Close())(t)
		if stored.CheckReceipt(receipt) == nil {
			receipts++
		}
		again := Must(audit.Verify(e.Export(stored.Record.ProcessId+stored.Record.RunId), publiclog.Trust{Key: facts.PublicKey}))(t)
		if !proto.Equal(withoutProof(again.Record), withoutProof(stored.Record)) || again.Files != stored.Files || again.Included == nil {
			t.Errorf("%s is now exported differently", path)
		}
		if stored.Included == nil {
			if _, err := audit.Verify(&audit.Parsed{Record: stored.Record}, publiclog.Trust{Key: facts.PublicKey, Policy: new(publiclog.Policy)}); !errors.Is(err, audit.ErrUnproved) {
				t.Errorf("under a policy, %s gives %v", path, err)
			}
		}
		for _, process := range stored.Processes {
			replayed := Must(e.Admin.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: process.Progress.Id}))(t).Process
			listed := Must(e.Admin.ListProcesses(ctx, &v1.ListProcessesRequest{Filter: &v1.ProcessFilter{SubjectId: replayed.Subject.Id, Status: replayed.Status}}))(t)
			if replayed.Status != process.Progress.Status || replayed.Outcome != process.Progress.Outcome || len(listed.Processes) == 0 {
				t.Errorf("%s replays as %v, and %d like it are listed", path, replayed, len(listed.Processes))
			}
		}
	}
	if receipts != 1 {
		t.Errorf("the receipt's answer is in %d records", receipts)
	}

	reviewer := e.Client(facts.ReviewerToken)
	held := Must(reviewer.GetAssignment(ctx, &v1.GetAssignmentRequest{ProcessId: facts.Running, AssignmentId: e.Claim(reviewer, facts.Running, "panel").Assignment.Id}))(t)
	name, file := Must(reviewer.GetCaller(ctx, new(v1.GetCallerRequest)))(t).User.DisplayName, Must(reviewer.Read(ctx, held.Bundle.Materials[0].Uri))(t)
	hooks := Must(e.Admin.ListWebhooks(ctx, new(v1.ListWebhooksRequest)))(t).Webhooks
	if name != "Ana" || held.Draft.GetRationaleMd() != "Half done." || string(file) != "A paper." || len(hooks) != 1 {
		t.Errorf("the name is %q, the draft %v, the file %q and the webhooks %v", name, held.Draft, file, hooks)
	}
	checkVersions(t, e, reviewer, facts.Running, Must(strconv.Atoi(strings.TrimPrefix(filepath.Base(folder), "format-")))(t))
	if e.Review(reviewer, facts.Running, "panel", Pass); e.Process(facts.Running).Outcome != ev.Outcome_OUTCOME_ACCEPT {
		t.Error("the running process does not go on to its decision")
	}
	Must(audit.Verify(e.Export(facts.Running), publiclog.Trust{Key: facts.PublicKey}))(t)
	e.Stop()
	e.Restart()
	e.AuditClean()
}

// withoutProof returns a record less what depends on the release that exported it, and on the log's size then.
func withoutProof(record *v1.Record) *v1.Record {
	record = proto.CloneOf(record)
	for _, r := range append([]*v1.Record{record}, record.Processes...) {
		r.Format, r.Proof, r.Head.Signature = "", "", ""
	}
	return record
}

// checkVersions checks that a stored process keeps its rules while a new one gets
// the latest, and that the log now starts by turning older engines away.
func checkVersions(t *testing.T, e *Engine, reviewer *Client, storedID string, version int) {
	t.Helper()
	fresh := e.Begin(e.Process(storedID).ProtocolId, &v1.Subject{Id: "new"})
	for id, want := range map[string]uint32{storedID: uint32(version), fresh: events.RulesVersion} {
		for range 20 {
			e.Decline(reviewer, id, "panel")
		}
		_, err := reviewer.ClaimReview(t.Context(), &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"})
		last := e.Commits(id)[len(e.Commits(id))-1]
		if (err == nil) != (want == 1) || e.Process(id).RulesVersion != want || last.RulesVersion != want || last.FormatVersion != events.FormatVersion {
			t.Errorf("under version %d, a claim after 20 declines gives %v, and the last commit is %v", want, err, last)
		}
	}
	e.Stop()
	st := Must(store.Open(t.Context(), store.Options{Dir: e.Options.DataDir}))(t)
	entries := Must(st.Log().Load(t.Context(), events.Directory, 0))(t)
	Must(0, st.Close())(t)
	if last := Must(events.Decode(entries[len(entries)-1].Data))(t); last.FormatVersion != events.FormatVersion {
		t.Errorf("the directory, which every engine reads first, ends with %v", last)
	}
	e.Restart()
}
