package audit_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/sample"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/audit/publiclog/publiclogtest"
	"github.com/assize/assize/internal/events"
	. "github.com/assize/assize/internal/server/servertest"
)

// auditExport returns the differences that the audit of an export finds, and its notes, each after its kind.
func auditExport(t *testing.T, e *Engine, export []byte, kept *publiclog.Checkpoint) (differences, notes []string) {
	t.Helper()
	scratch := Must(os.Create(filepath.Join(t.TempDir(), "scratch")))(t)
	defer scratch.Close()
	Must(0, Must(audit.OpenExport(bytes.NewReader(export), publiclog.Trust{Key: e.Keys().PublicKey}))(t).Audit(kept, scratch, func(progress *v1.AuditLogResponse) error {
		for _, found := range progress.Findings {
			differences = append(differences, found.Message)
		}
		for _, note := range progress.Notices {
			notes = append(notes, note.Kind+": "+note.Message)
		}
		return nil
	}))(t)
	return differences, notes
}

// forgedExport returns an export of these commits under the checkpoint of others, as an operator could write it.
func forgedExport(t *testing.T, e *Engine, written, signed [][]byte) []byte {
	t.Helper()
	var export bytes.Buffer
	checkpoint, _ := publiclogtest.Log(t, e.Keys().Origin, e.SigningKey(), signed)
	Must(0, audit.WriteExportHeader(&export, e.Keys().Keys, checkpoint))(t)
	for _, stored := range written {
		Must(0, audit.WriteExportedCommit(&export, stored))(t)
	}
	return export.Bytes()
}

func ofAggregate(name string) func([]byte) bool {
	return func(stored []byte) bool { return events.AggregateOf(stored) == name }
}

func TestAnExportHoldsNothingSecretOrErasable(t *testing.T) {
	t.Parallel()
	e := Start(t)
	Must(e.Admin.CreateUser(t.Context(), &v1.CreateUserRequest{DisplayName: "secret name", Email: "secret@example.org"}))(t)
	ana, id := e.User("secret Ana"), e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s", Artifacts: []*ev.Artifact{e.Upload("a.txt", "text/plain", []byte("secret file"))}})
	Must(ana.SaveDraft(t.Context(), &v1.SaveDraftRequest{ProcessId: id, AssignmentId: e.Claim(ana, id, "panel").Assignment.Id, Draft: &v1.Draft{RationaleMd: "secret draft"}}))(t)
	e.Review(ana, id, "panel", Pass)
	all := string(slices.Concat(append(e.StoredCommits(), e.ExportedLog())...))
	for text, want := range map[string]bool{"secret": false, ana.Token: false, e.Admin.Token: false, "PRIVATE": false, "Checked against the source.": true} {
		if strings.Contains(all, text) != want {
			t.Errorf("whether the export holds %q is not %v", text, want)
		}
	}
}

func TestTheAuditOfAnExportFindsEachWayToForgeOne(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, protocolID := e.User("Ana"), e.Publish(PanelOf(1))
	auditProtocolID := Must(e.Admin.PublishProtocol(ctx, &v1.PublishProtocolRequest{Slug: "audit", Source: strings.Replace(PanelOf(1), "acceptance", "audit", 1)}))(t).Protocol.Id
	var ids []string
	for _, subject := range []string{"a", "b", "c"} {
		ids = append(ids, e.Begin(protocolID, &v1.Subject{Id: subject}))
		e.Review(ana, ids[len(ids)-1], "panel", Fail)
	}
	e.Clock.Advance(time.Hour)
	undrawn, kept := e.StoredCommits(), CheckpointOf(t, e.URL())
	drew := Must(e.Admin.StartAuditSample(ctx, &v1.StartAuditSampleRequest{ProtocolId: auditProtocolID, Size: 1, Seed: "spring"}))(t)
	sound := e.StoredCommits()
	if differences, _ := auditExport(t, e, e.ExportedLog(), kept); len(differences) > 0 {
		t.Fatal(differences)
	}

	dropped := slices.DeleteFunc(slices.Clone(undrawn), ofAggregate(events.Processes.Aggregate(ids[1])))
	swapped := slices.Concat(undrawn[:len(undrawn)-6], undrawn[len(undrawn)-3:], undrawn[len(undrawn)-6:len(undrawn)-3])
	withDraw := func(change func(*ev.SampleDrawn)) [][]byte {
		commit := Must(events.Decode(sound[len(undrawn)]))(t)
		change(commit.Events[0].GetSampleDrawn())
		commit.Aggregate = events.Samples.Aggregate(sample.IDOf(commit.Events[0].GetSampleDrawn()))
		return append(slices.Clone(undrawn), Must(proto.Marshal(commit))(t))
	}
	notDrawn := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id == drew.Started[0].Process.Subject.AuditedProcessId })
	for _, c := range []struct {
		want            string
		written, signed [][]byte
		kept            *publiclog.Checkpoint
	}{
		{want: "changed or cut short", written: dropped, signed: undrawn},
		{want: "not those that the file's checkpoint signs", written: swapped, signed: undrawn},
		{want: "commits were dropped", written: dropped, kept: kept},
		{want: "it has two histories", written: swapped, kept: kept},
		{want: "a second history for it", written: append(slices.Clone(undrawn), undrawn[len(undrawn)-3:]...)},
		{want: "cannot be decoded", written: append(slices.Clone(undrawn), []byte("the hash of a record that is kept elsewhere"))},
		{want: "its seed draws", written: withDraw(func(d *ev.SampleDrawn) { d.ProcessIds = notDrawn[:1] })},
		{want: "its seed draws", written: withDraw(func(d *ev.SampleDrawn) { d.Population-- })},
		{want: "from the log before it", written: withDraw(func(d *ev.SampleDrawn) { d.LogSequence += 10 })},
		{want: "long before", written: withDraw(func(d *ev.SampleDrawn) {
			d.LogSequence, d.Population, d.ProcessIds = d.LogSequence-1, 2, sample.Request{SampleDrawn: d}.Draw(ids[:2], 0).ProcessIds
		})},
		{want: "never had your key", written: Start(t).StoredCommits()},
		{want: "no sample drew", written: slices.DeleteFunc(slices.Clone(sound), ofAggregate(events.Samples.Aggregate(drew.SampleId)))},
	} {
		if c.signed == nil {
			c.signed = c.written
		}
		differences, _ := auditExport(t, e, forgedExport(t, e, c.written, c.signed), c.kept)
		WantMentions(t, differences, c.want)
	}

	unstarted := sound[:len(undrawn)+1]
	_, notes := auditExport(t, e, forgedExport(t, e, unstarted, unstarted), nil)
	WantMentions(t, notes, `drew 1 of 3 processes`, `with the seed "spring"`, "have not started: "+drew.Started[0].Process.Subject.AuditedProcessId)
}

func TestNotesNameWhatTheRulesAllowAndCouldSteerAnOutcome(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, ben, cy := e.User("Ana"), e.User("Ben"), e.User("Cy")
	// Ana signs in, and makes her own token. The admin made Ben's, and Cy's own comes from one that the admin made.
	_, cookie := e.SignIn(ana)
	_, _, page := Fetch(t, "POST", e.URL()+"/reviews/tokens", strings.NewReader("label=mine"), "Cookie", cookie, "Content-Type", "application/x-www-form-urlencoded")
	own := e.Client(regexp.MustCompile(`assize-tok_[\w-]+`).FindString(page))
	derived := e.Client(Must(cy.CreateToken(ctx, &v1.CreateTokenRequest{UserId: cy.ID, ReviewOnly: true}))(t).Token)
	campaignID, protocolID := e.Campaign(ana, cy), e.Publish(strings.Replace(PanelOf(1), "any_participant", "campaign_reviewers", 1))
	begin := func(id, body string) string {
		return e.Begin(protocolID, &v1.Subject{Id: id, BodyMd: body, CampaignId: campaignID})
	}
	members := func(change *v1.UpdateCampaignReviewersRequest) {
		change.CampaignId = campaignID
		Must(e.Admin.UpdateCampaignReviewers(ctx, change))(t)
	}
	notes := func() []string {
		differences, notes := auditExport(t, e, e.ExportedLog(), nil)
		if _, online := e.Admin.AuditReport(t); len(differences) > 0 || len(online) != len(notes) {
			t.Fatalf("found %q and %q, and the server noted %v", differences, notes, online)
		}
		return notes
	}

	e.Clock.Advance(2 * time.Hour)
	first := begin("paper", "A proof.")
	e.Review(own, first, "panel", Fail)
	members(&v1.UpdateCampaignReviewersRequest{RemoveUserIds: []string{ana.ID}})
	if noted := notes(); len(noted) > 0 {
		t.Fatalf("an ordinary review is noted: %q", noted)
	}

	second := Must(e.Admin.RetryProcess(ctx, &v1.RetryProcessRequest{ProcessId: first, Fresh: true, Reason: "Too harsh."}))(t).Started.Process.Id
	members(&v1.UpdateCampaignReviewersRequest{AddUserIds: []string{ben.ID}})
	e.Review(ben, second, "panel", Pass)
	e.Clock.Advance(time.Second)
	members(&v1.UpdateCampaignReviewersRequest{RemoveUserIds: []string{ben.ID}})
	renamed := begin("paper-again", "A proof.")
	e.Review(derived, renamed, "panel", Pass)
	e.Restore(Must(e.Admin.TakeBackup(ctx))(t))
	e.Stop()
	e.Restart()
	Must(e.Admin.ChangeOrigin(ctx, &v1.ChangeOriginRequest{PreviousOrigin: e.Keys().Origin, Reason: "The disk failed."}))(t)
	noted := notes()
	WantMentions(t, noted,
		`rerun: it is a rerun of the subject "paper", after `+first+` completed reject: "Too harsh."`,
		"dropped_answers: it dropped the earlier answers of "+ana.ID+" on panel (the retry asked for that)",
		"brief_eligibility: "+ben.ID+" was eligible only around their answers in "+second,
		`rerun: its subject "paper-again" has the same content as that of `+first,
		"restore: by 2026-03-02 11:00:01 UTC, the log had been restored",
		`so it need not extend earlier checkpoints: "The disk failed."`,
		"to "+ben.ID+", and answers were given with it in "+second,
		"an API token that someone else issued, and answers were given with it in "+renamed)
	if len(noted) != 8 {
		t.Errorf("there are other notes too: %q", noted)
	}

	// It is the same if Ben's answer is appended just after his removal.
	stored := e.StoredCommits()
	at := slices.IndexFunc(stored, func(data []byte) bool {
		return slices.Contains(Must(events.Decode(data))(t).Events[0].GetMembersChanged().GetRemovedUserIds(), ben.ID)
	})
	stored[at-1], stored[at] = stored[at], stored[at-1]
	_, noted = auditExport(t, e, forgedExport(t, e, stored, stored), nil)
	WantMentions(t, noted, "brief_eligibility: "+ben.ID)
}

func TestANoteOnATokenNamesEachProcessOnce(t *testing.T) {
	t.Parallel()
	e := Start(t)
	site, protocolID := e.User("Site", "delegate"), e.Publish(PanelOf(2))
	var ids []string
	for i := range 12 {
		ids = append(ids, e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i), BodyMd: fmt.Sprint(i)}))
	}
	for _, name := range []string{"ana", "ben"} {
		Must(site.SyncUser(t.Context(), &v1.SyncUserRequest{ExternalId: name, DisplayName: name, Roles: []string{"reviewer"}}))(t)
		for _, id := range ids {
			e.Review(e.ActingAs(site, name), id, "panel", Pass)
		}
	}
	_, noted := auditExport(t, e, e.ExportedLog(), nil)
	WantMentions(t, noted, "answers were given with it in "+strings.Join(ids[:10], ", ")+" and 2 more")
}
