package server_test

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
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

	// The rest is from format 2 on. Policy names the witness of the records.
	Origin          string `json:"origin"`
	Policy          string `json:"policy"`
	DelegateToken   string `json:"delegate_token"`
	DelegatedToken  string `json:"delegated_token"`
	MailSession     string `json:"mail_session"`
	UnusedLinkPath  string `json:"unused_link_path"`
	UnsubscribePath string `json:"unsubscribe_path"`
}

// The ids that a fixture's platform chose.
const syncedID, chosenProtocolID = "usr_0000000ben", "rpt_0000chosen"

func TestWhatEachReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	folders := Must(filepath.Glob(filepath.Join(fixtures, "format-*")))(t)
	if len(folders) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, folder := range folders {
		name := filepath.Base(folder)
		t.Run(name+" as a data directory", func(t *testing.T) { checkFixture(t, folder, unzipped(t, folder)) })
		t.Run(name+" as a backup", func(t *testing.T) { checkFixture(t, folder, restored(t, filepath.Join(folder, "assize.backup"))) })
		for _, earlier := range earlierFixtures(t, folder) {
			t.Run(filepath.Base(earlier)+" as upgraded to "+name, func(t *testing.T) {
				checkFixture(t, earlier, restored(t, filepath.Join(folder, upgradeOf(earlier))))
			})
		}
	}
}

// formatOf returns the format version that a fixture's folder is named for.
func formatOf(t *testing.T, folder string) int {
	return Must(strconv.Atoi(strings.TrimPrefix(filepath.Base(folder), "format-")))(t)
}

// earlierFixtures returns the folders of the formats before a folder's own.
func earlierFixtures(t *testing.T, folder string) (folders []string) {
	for version := 1; version < formatOf(t, folder); version++ {
		folders = append(folders, filepath.Join(fixtures, "format-"+strconv.Itoa(version)))
	}
	return folders
}

// upgradeOf names the backup that a later release made after opening an earlier fixture.
func upgradeOf(earlier string) string { return "upgraded-" + filepath.Base(earlier) + ".backup" }

// unzipped returns a function that fills a data directory with a fixture's.
func unzipped(t *testing.T, folder string) func(dir string) {
	return func(dir string) {
		archive := Must(zip.OpenReader(filepath.Join(folder, "data.zip")))(t)
		defer archive.Close()
		Must(0, os.CopyFS(dir, archive))(t)
	}
}

// restored returns a function that fills a data directory from a backup.
func restored(t *testing.T, path string) func(dir string) {
	return func(dir string) {
		Must(backup.Restore(t.Context(), bytes.NewReader(Must(os.ReadFile(path))(t)), store.Options{Dir: dir}))(t)
	}
}

// openFixture starts an engine on the data that fill stores, at the time when a fixture was written.
func openFixture(t *testing.T, folder string, post *MailServer, fill func(dir string)) (e *Engine, facts manifest) {
	Must(0, json.Unmarshal(Must(os.ReadFile(filepath.Join(folder, "manifest.json")))(t), &facts))(t)
	clock := new(Clock)
	clock.Advance(facts.Elapsed)
	return Start(t, post.Use, func(o *server.Options) { fill(o.DataDir); o.Now = clock.Now }), facts
}

func checkFixture(t *testing.T, folder string, fill func(dir string)) {
	ctx, post, version := t.Context(), StartMailServer(t), formatOf(t, folder)
	e, facts := openFixture(t, folder, post, fill)
	e.AuditClean()
	want, _ := publiclogtest.Log(t, cmp.Or(facts.Origin, directory.FirstOrigin(facts.PublicKey)), e.SigningKey(), e.StoredCommits())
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
	if version >= 2 {
		checkProofs(t, folder, facts)
		checkPeople(t, e, post, facts)
		failed := Must(e.Admin.ListFailedDeliveries(ctx, &v1.ListFailedDeliveriesRequest{WebhookId: hooks[0].Id}))(t).Deliveries
		if hooks[0].State != v1.WebhookState_WEBHOOK_STATE_GONE || len(failed) != 1 || held.Draft.Revision.GetNumber() != 3 {
			t.Errorf("the webhook is %v, with the failures %v, and the draft is %v", hooks[0], failed, held.Draft)
		}
	}
	checkVersions(t, e, reviewer, facts.Running, version)
	if version >= 2 { // she has now declined it too often
		reviewer = e.User("Another")
	}
	if e.Review(reviewer, facts.Running, "panel", Pass); e.Process(facts.Running).Outcome != ev.Outcome_OUTCOME_ACCEPT {
		t.Error("the running process does not go on to its decision")
	}
	Must(audit.Verify(e.Export(facts.Running), publiclog.Trust{Key: facts.PublicKey}))(t)
	e.Stop()
	e.Restart()
	e.AuditClean()
}

// checkProofs checks that a fixture's exported log audits, and that it and a record have their witness's cosignature.
func checkProofs(t *testing.T, folder string, facts manifest) {
	trust := publiclog.Trust{Key: facts.PublicKey, Policy: Must(publiclog.ParsePolicy(facts.Policy))(t)}
	read := func(name string) *bytes.Reader {
		return bytes.NewReader(Must(os.ReadFile(filepath.Join(folder, name)))(t))
	}
	Must(audit.Verify(Must(audit.ReadRecord(read("records/carried.json")))(t), trust))(t)
	scratch := Must(os.Create(filepath.Join(t.TempDir(), "scratch")))(t)
	defer scratch.Close()
	Must(0, Must(audit.OpenExport(read("log.jsonl"), trust))(t).Audit(nil, scratch, func(report *v1.AuditLogResponse) error {
		if len(report.Findings) > 0 {
			t.Errorf("the exported log has the differences %v", report.Findings)
		}
		return nil
	}))(t)
}

// checkPeople checks what a fixture holds of a platform's users, of sessions and of mail.
func checkPeople(t *testing.T, e *Engine, post *MailServer, facts manifest) {
	ctx := t.Context()
	for _, ben := range []*Client{e.ActingAs(e.Client(facts.DelegateToken), "42"), e.Client(facts.DelegatedToken)} {
		if id := ben.Actor(t).UserId; id != syncedID || Must(e.Admin.GetProtocol(ctx, &v1.GetProtocolRequest{ProtocolId: chosenProtocolID}))(t).Protocol.PublisherUserId != id {
			t.Errorf("the synced user is %s, or is not the publisher", id)
		}
	}
	cy := Must(e.Admin.FindUser(ctx, &v1.FindUserRequest{NameOrEmail: "cy@example.org"}))(t).UserId
	if !Must(e.Admin.GetUser(ctx, &v1.GetUserRequest{UserId: cy}))(t).User.HasProviderAccount || post.Await(1).To != "waiting@example.org" {
		t.Error("the account at the provider, or the queued invitation, is lost")
	}
	WantResponse(t, http.MethodGet, e.URL()+"/reviews/reminders", "", http.StatusOK, "Reminders are on", "Cookie", facts.MailSession)
	WantResponse(t, http.MethodGet, e.URL()+"/reviews/tokens", "", http.StatusOK, "By single sign-on", "Cookie", facts.MailSession)
	WantResponse(t, http.MethodGet, e.URL()+facts.UnusedLinkPath, "", http.StatusOK, "Welcome")
	WantResponse(t, http.MethodPost, e.URL()+facts.UnsubscribePath, "", http.StatusOK, "Reminders are off")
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
