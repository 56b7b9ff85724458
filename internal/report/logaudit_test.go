package report_test

import (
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
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/repository"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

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
	t.Parallel()
	natsURL, ctx := storetest.Server(t), t.Context()
	e := Start(t, func(o *server.Options) { o.NATSURL = natsURL })
	ana, outsider, both := e.User("Ana"), e.User("Outsider"), e.User("Both", "reviewer", "auditor")
	campaign, protocolID := e.Campaign(ana), e.Publish(Escalation(t))
	st := Must(store.Open(ctx, store.Options{Dir: t.TempDir(), URL: natsURL}))(t)
	defer st.Close()

	// Each forgery repeats, on a process of its own, a claim that Ana really made.
	model := e.Begin(protocolID, &v1.Subject{Id: "model", CampaignId: campaign})
	e.Claim(ana, model, "panel")
	claim := e.Commits(model)[1]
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
	t.Parallel()
	e := Start(t)
	protocolID, ana := e.Publish(PanelOf(1)), e.User("Ana")
	e.Review(ana, e.Begin(protocolID, &v1.Subject{Id: "done", Metadata: map[string]string{"label": "pass"}}), "panel", Pass)
	e.Review(ana, e.Begin(e.Publish(secondOpinion), &v1.Subject{Id: "scored"}), "pair", `{"score":1}`)
	lapsing := e.Begin(protocolID, &v1.Subject{Id: "running"})
	e.Claim(ana, lapsing, "panel")
	e.Clock.Advance(3 * time.Hour)
	e.Claim(ana, lapsing, "panel")
	view := filepath.Join(e.Options.DataDir, projection.File)
	for statement, want := range map[string]string{
		`UPDATE processes SET outcome = 2`:                   "columns are wrong",
		`UPDATE assignments SET status = 3 WHERE status = 2`: "assignments differ",
		`UPDATE processes SET head_hash = zeroblob(32)`:      "differs from the log",
		`DELETE FROM processes WHERE subject_id = 'running'`: "the view has 2 processes",
		`DELETE FROM said`:                                                      "differs from the log",
		`UPDATE metadata SET text = 'fail'`:                                     "differs from the log",
		`UPDATE processes SET votes = replace(votes, 'pass', 'fail')`:           "votes are wrong",
		`UPDATE processes SET replaced_by = id`:                                 "histories differ",
		`UPDATE scores SET key = x'00'`:                                         "scores differ",
		`UPDATE workloads SET completed = 9`:                                    "workloads differ",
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

func TestTheAuditNamesWhatWasRecordedWithoutAuthority(t *testing.T) {
	t.Parallel()
	e := Start(t)
	ana, admin := e.User("Ana"), e.Admin.Actor(t)
	id := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s"})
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
		{events.Directory, ana.Actor(t), events.Wrap(&ev.UserErased{UserId: "usr_0000000002"}), "admin role"},
		{events.Processes.Aggregate(id), nil, events.Wrap(&ev.ClaimReleased{AssignmentId: claim.Id, Cause: ev.ReleaseCause_RELEASE_CAUSE_USER_ERASED}, &ev.SeatOpened{NodeId: "panel", Seat: 1}), "has been erased"},
	}
	for _, commit := range forged {
		e.StopAndAppend(commit.aggregate, commit.actor, commit.events)
	}
	e.Restart()
	findings, _ := e.Admin.AuditReport(t)
	if len(findings) != len(forged) {
		t.Fatalf("the audit finds %v", findings)
	}
	for i, found := range findings {
		if !strings.Contains(found.Message, forged[i].mention) {
			t.Errorf("%v does not mention %q", found, forged[i].mention)
		}
	}
}

func TestTheAuditDecidesTheCatalogAndEachStartAgain(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	admin, author, sam := e.Admin.Actor(t), e.User("Author", "author").Actor(t), e.User("Sam")
	Must(e.Admin.CreateOrganization(ctx, &v1.CreateOrganizationRequest{Name: "Lab", MemberUserIds: []string{sam.ID}}))(t)
	source := strings.Replace(PanelOf(1), "    visibility:", "    conflicts: {exclude_submitter: true, exclude_submitter_organization: true}\n    visibility:", 1)
	protocolID := e.Publish(source)
	skill := Must(e.Admin.PublishSkill(ctx, &v1.PublishSkillRequest{Name: "method", SkillMd: "Read twice."}))(t).Skill
	model := e.Commits(e.Begin(protocolID, &v1.Subject{Id: "model", SubmitterUserId: sam.ID}))[0]
	// start forges a start that follows from the process's own rules.
	start := func(id string, change func(*ev.ProcessStarted)) (string, []*ev.Event) {
		list := proto.CloneOf(model).Events
		started := list[0].GetProcessStarted()
		started.Subject.Id = id
		change(started)
		return events.Processes.Aggregate(aggregate.Start{Subject: started.Subject}.ProcessID(protocolID)), list
	}
	var want []string
	forge := func(mention string, actor *ev.Actor) func(string, []*ev.Event) {
		want = append(want, mention)
		return func(name string, list []*ev.Event) { e.StopAndAppend(name, actor, list) }
	}
	forge("admin role", author)(events.Catalog, events.Wrap(&ev.ProtocolYanked{ProtocolId: protocolID}))
	forge("the rules give none", admin)(events.Catalog, events.Wrap(&ev.ProtocolYanked{ProtocolId: protocolID}))
	forge("not in the log", admin)(events.Catalog, events.Wrap(&ev.ContractPublished{ContractId: "vct_0000000000"}))
	forge("never changes", author)(events.Catalog, events.Wrap(&ev.SkillPublished{PublisherUserId: author.UserId, Skill: &ev.Skill{SkillVersionId: skill.Id, Name: "other"}}))
	forge("where the rules give", author)(events.Catalog, events.Wrap(&ev.SlugChanged{ProtocolId: protocolID, Slug: "mine"}))
	forge("did not have", admin)(start("conflicted", func(s *ev.ProcessStarted) { s.Subject.ConflictedUserIds = []string{"usr_0000nobody"} }))
	forge("the directory said", admin)(start("colleagues", func(s *ev.ProcessStarted) { s.SubmitterOrganizationIds = nil }))
	forge("platform role", author)(start("author", func(*ev.ProcessStarted) {}))
	forge("names no actor", nil)(start("nobody", func(*ev.ProcessStarted) {}))
	e.Restart()
	findings, _ := e.Admin.AuditReport(t)
	if len(findings) != len(want) {
		t.Fatalf("the audit finds %v", findings)
	}
	for i, found := range findings {
		WantMentions(t, []string{found.Message}, want[i])
	}
}
