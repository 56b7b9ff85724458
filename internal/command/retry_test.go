package command_test

import (
	"encoding/hex"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestARetryIsRefusedBeforeItCancelsAnything(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	people, protocolID := e.Reviewers(2), e.Publish(PanelOf(3))
	id := e.BeginAndAnswer(protocolID, "s", people, Pass)
	refused := func(request *v1.RetryProcessRequest, code connect.Code, reason, mention string) {
		t.Helper()
		request.ProcessId = id
		Refused(e.Admin.RetryProcess(ctx, request))(t, code, reason, mention)
	}
	invalid := func(request *v1.RetryProcessRequest, mention string) {
		t.Helper()
		refused(request, connect.CodeInvalidArgument, "invalid_request", mention)
	}
	invalid(&v1.RetryProcessRequest{Fresh: true}, "/reason")
	invalid(&v1.RetryProcessRequest{Reason: "R"}, "would change nothing")
	invalid(&v1.RetryProcessRequest{Reason: "R", DropUserIds: []string{people[1].ID}}, "would change nothing")
	invalid(&v1.RetryProcessRequest{Reason: "R", DropNodeIds: []string{"decision"}}, `["panel"]`)
	invalid(&v1.RetryProcessRequest{Reason: "R", ProtocolId: e.Publish(strings.Replace(PanelOf(3), "acceptance", "audit", 1))}, "purpose")
	refused(&v1.RetryProcessRequest{Reason: "R", ProtocolId: e.Publish(Escalation(t))}, connect.CodeInvalidArgument, "invalid_subject", "campaign_id")
	refused(&v1.RetryProcessRequest{Reason: "R", ConflictedUserIds: []string{"usr_0000nobody"}}, connect.CodeInvalidArgument, "invalid_subject", "usr_0000nobody")
	Refused(e.User("Aud", "auditor").RetryProcess(ctx, &v1.RetryProcessRequest{ProcessId: id}))(t, connect.CodePermissionDenied, "wrong_role")
	forged := &v1.Subject{Id: "t", Title: "T", NoSubmitter: true, RetriedProcessId: id}
	Refused(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, Subject: forged}))(t, connect.CodeInvalidArgument, "invalid_subject", "retried_process_id")
	fresh := &v1.RetryProcessRequest{ProcessId: id, Reason: "R", Fresh: true, DryRun: true}
	if Must(e.Admin.RetryProcess(ctx, fresh))(t); len(e.Commits(id)) != 3 {
		t.Fatalf("the process is now %v", e.Process(id))
	}

	fresh.DryRun = false
	first, again := Must(e.Admin.RetryProcess(ctx, fresh))(t).Started, Must(e.Admin.RetryProcess(ctx, fresh))(t).Started
	if !first.Created || again.Created || again.Process.Id != first.Process.Id {
		t.Errorf("a retry gave %v, and its repeat %v", first, again)
	}
	refused(&v1.RetryProcessRequest{Reason: "R", DropNodeIds: []string{"panel"}}, connect.CodeAlreadyExists, "idempotency_conflict", first.Process.Id)
	subject := &v1.Subject{Id: "s", Title: "s", NoSubmitter: true}
	newest := Must(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, IdempotencyKey: "again", Subject: subject}))(t).Process
	if !slices.Equal(newest.EarlierProcessIds, []string{id, first.Process.Id}) {
		t.Errorf("a second review records %v", newest.EarlierProcessIds)
	}
	id = first.Process.Id
	invalid(&v1.RetryProcessRequest{Reason: "R", ConflictedUserIds: []string{people[0].ID}}, newest.Id)
	e.AuditClean()
}

func TestARetryKeepsEveryonesWork(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, ben, cy := e.User("Ana"), e.User("Ben"), e.User("Cy")
	id := e.Begin(e.Publish(PanelOf(3)), &v1.Subject{Id: "s", BodyMd: "Text", Artifacts: []*ev.Artifact{e.Upload("a.txt", "text/plain", []byte("A"))}})
	kept := e.Review(ana, id, "panel", Pass).Assignment
	wrong, held := e.Claim(ben, id, "panel"), e.Claim(cy, id, "panel").Assignment
	click := &v1.SubmitReviewRequest{
		ProcessId: id, AssignmentId: wrong.Assignment.Id, ResponseJson: Fail, RationaleMd: "It is sound.", Citations: []*ev.Citation{{Uri: wrong.Bundle.Materials[0].Uri}},
	}
	Must(ben.SubmitReview(ctx, click))(t)
	click.ResponseJson = Pass
	Refused(ben.SubmitReview(ctx, click))(t, connect.CodeFailedPrecondition, "already_completed", "an organizer can reopen it")
	Must(cy.SaveDraft(ctx, &v1.SaveDraftRequest{ProcessId: id, AssignmentId: held.Id, Draft: &v1.Draft{RationaleMd: "Half done"}}))(t)
	watch := e.Admin.WatchFeed(t, &v1.WatchRequest{Filter: &v1.FeedFilter{Types: []string{feed.ProcessEnded}}})

	e.Clock.Advance(time.Minute)
	next := Must(e.Admin.RetryProcess(ctx, &v1.RetryProcessRequest{ProcessId: id, Reason: "A wrong click", DropUserIds: []string{ben.ID}}))(t).Started.Process
	if carried := next.Assignments[0]; len(next.Assignments) != 1 || carried.Status != aggregate.Answered || carried.CarriedFromProcessId != id || !proto.Equal(carried.EndedAt, kept.EndedAt) {
		t.Fatalf("the successor has %v", next.Assignments)
	}
	Refused(cy.SubmitReview(ctx, &v1.SubmitReviewRequest{ProcessId: id, AssignmentId: held.Id, ResponseJson: Pass}))(t, connect.CodeFailedPrecondition, "process_finished", next.Id)
	Refused(ana.ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: next.Id, NodeId: "panel"}))(t, connect.CodeFailedPrecondition, "already_completed")
	for reviewer, want := range map[*Client]string{ben: "It is sound.", cy: "Half done"} {
		claim := e.Claim(reviewer, next.Id, "panel")
		draft := Must(reviewer.GetAssignment(ctx, &v1.GetAssignmentRequest{ProcessId: next.Id, AssignmentId: claim.Assignment.Id}))(t).Draft
		if draft.GetRationaleMd() != want || draft.FromProcessId != id || (reviewer == ben && draft.Citations[0].Uri != claim.Bundle.Materials[0].Uri) {
			t.Errorf("the form holds %v, want %q", draft, want)
		}
		e.Review(reviewer, next.Id, "panel", Pass)
	}

	organizer, endings := e.Admin.Actor(t).UserId, watch.Take(2)
	if old := endings[0].Data; old.ReplacedByProcessID != next.Id || old.ReplacedBy != organizer || old.Reason != "A wrong click" {
		t.Errorf("the feed says %+v", old)
	}
	if got := endings[1].Data; got.Outcome != "accept" || got.RetriedProcessID != id || got.RetriedBy != organizer || got.RetryReason != "A wrong click" ||
		!slices.Equal(got.CarriedAssignmentIDs, []string{kept.Id}) || !slices.Equal(got.DroppedAssignmentIDs, []string{click.AssignmentId}) {
		t.Errorf("the feed says %+v", got)
	}
	counted := Must(e.Admin.GetStatistics(ctx, new(v1.GetStatisticsRequest)))(t)
	for _, reviewer := range counted.Reviewers {
		if want := map[string]uint64{"Ana": 1, "Ben": 2, "Cy": 1}[reviewer.Name]; reviewer.Completed != want || reviewer.Agreement.Total != 2 {
			t.Errorf("the statistics have %v", reviewer)
		}
	}
	e.ExportVerified(id)
	e.ExportVerified(next.Id)
	e.AuditClean()
}

func TestWhoeverReadANodesReportsCannotTakeItsReopenedSeat(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	people, submitter := e.Reviewers(4), e.User("Sam", "platform")
	source := Must(e.Admin.ExpandTemplate(ctx, &v1.ExpandTemplateRequest{Name: "sequential_escalation"}))(t).Source
	id, expert := e.Begin(e.Publish(source), &v1.Subject{Id: "s", SubmitterUserId: submitter.ID}), people[3]
	for i, response := range []string{Pass, Fail, Uncertain} {
		e.Review(people[i], id, "tier_1", response)
	}
	e.Decline(expert, id, "tier_2")
	e.Decline(people[2], id, "tier_2")
	retry := func(request *v1.RetryProcessRequest) {
		request.ProcessId, request.Reason = id, "R"
		id = Must(e.Admin.RetryProcess(ctx, request))(t).Started.Process.Id
	}
	for _, author := range []*Client{people[2], people[1]} { // it lasts through a second retry
		retry(&v1.RetryProcessRequest{DropUserIds: []string{author.ID}})
		Refused(expert.ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: id, NodeId: "tier_1"}))(t, connect.CodePermissionDenied, "not_eligible", "independent")
		seen := Must(submitter.GetProcess(ctx, &v1.GetProcessRequest{ProcessId: id}))(t)
		if offered := Must(expert.PickReview(ctx, new(v1.PickReviewRequest)))(t).Seats; len(offered) > 0 || strings.Contains(seen.String(), expert.ID) {
			t.Errorf("the expert is offered %v, and the submitter sees %v", offered, seen)
		}
		e.Claim(author, id, "tier_1")
	}
	retry(&v1.RetryProcessRequest{DropNodeIds: []string{"tier_1"}})
	e.Claim(expert, id, "tier_1")
	e.AuditClean()
}

func TestTheOriginOfADecidingAnswerIsTheHeadOfItsProcess(t *testing.T) {
	t.Parallel()
	e := Start(t)
	id := e.BeginAndAnswer(e.Publish(PanelOf(1)), "s", e.Reviewers(1), Pass)
	next := Must(e.Admin.RetryProcess(t.Context(), &v1.RetryProcessRequest{ProcessId: id, ProtocolId: e.Publish(PanelOf(2)), Reason: "R"}))(t).Started.Process.Id
	if origin, head := e.Commits(next)[1].Events[0].GetAnswerCarried().Origin, e.Export(id).Record.Head; origin.CommitHash != head.Hash || origin.Commit != head.Version {
		t.Errorf("the origin is %v, and the head %v", origin, head)
	}
}

// A cutRetry is a retry's commits, and the data directory as it was before them.
type cutRetry struct {
	*Engine
	t               *testing.T
	before          string
	commits         []*ev.Commit
	id, successorID string
}

func recordRetry(t *testing.T) cutRetry {
	r := cutRetry{Engine: Start(t), t: t, before: t.TempDir()}
	r.id = r.BeginAndAnswer(r.Publish(PanelOf(3)), "s", r.Reviewers(2), Pass, Fail)
	request := &v1.RetryProcessRequest{ProcessId: r.id, ProtocolId: r.Publish(PanelOf(4)), Reason: "A larger panel"}
	r.Stop()
	Must(0, os.CopyFS(r.before, os.DirFS(r.Options.DataDir)))(t)
	r.Restart()
	r.successorID = Must(r.Admin.RetryProcess(t.Context(), request))(t).Started.Process.Id
	r.commits = slices.Concat(r.Commits(r.id)[5:], r.Commits(r.successorID))
	if len(r.commits) != 4 {
		t.Fatalf("the retry took %v", r.commits)
	}
	for _, commit := range r.commits[2:] {
		origin := commit.Events[0].GetAnswerCarried().Origin
		if next := r.Commits(r.id)[origin.Commit]; origin.CommitHash != hex.EncodeToString(next.PreviousHash) {
			t.Fatalf("the origin is %v, and the commit after it %v", origin, next)
		}
	}
	return r
}

// resume starts the engine as if it had stopped after these commits of the retry.
func (r cutRetry) resume(commits []*ev.Commit) {
	r.Stop()
	r.Options.DataDir = r.t.TempDir()
	Must(0, os.CopyFS(r.Options.DataDir, os.DirFS(r.before)))(r.t)
	for _, commit := range commits {
		r.StopAndAppend(commit.Aggregate, commit.Actor, commit.Events)
	}
	r.Restart()
}

func TestTheEngineFinishesARetryThatStoppedAfterAnyCommit(t *testing.T) {
	t.Parallel()
	r := recordRetry(t)
	whole := r.Process(r.successorID)
	for done := 1; done < len(r.commits); done++ {
		r.resume(r.commits[:done])
		Await(t, "the retry is finished", func() bool {
			got, err := r.Admin.GetProcess(t.Context(), &v1.GetProcessRequest{ProcessId: r.successorID})
			return err == nil && proto.Equal(got.Process, whole)
		})
		r.AuditClean()
	}
}

func TestTheAuditFindsAForgedRetry(t *testing.T) {
	t.Parallel()
	r := recordRetry(t)
	const start, carry = 1, 2
	for mention, forgery := range map[string]struct {
		commit int
		change func(first *ev.Event)
	}{
		"is not the one that":        {carry, func(e *ev.Event) { e.GetAnswerCarried().Answer.ResponseJson = Fail }},
		"the answer's origin":        {carry, func(e *ev.Event) { e.GetAnswerCarried().Origin.CommitHash = strings.Repeat("0", 64) }},
		"earlier answers are not":    {start, func(e *ev.Event) { e.GetProcessStarted().EarlierAnswers[0].Facts.InCampaign = true }},
		"its subject is not that of": {start, func(e *ev.Event) { e.GetProcessStarted().Subject.BodyMd = "Another text" }},
		"not the one that cancelled": {start, func(e *ev.Event) { e.GetProcessStarted().Retry.Reason = "Another reason" }},
		"records the earlier process": {start, func(e *ev.Event) {
			e.GetProcessStarted().EarlierProcesses[0].Status = aggregate.Inconclusive
		}},
	} {
		forged := proto.CloneOf(r.commits[forgery.commit])
		forgery.change(forged.Events[0])
		r.resume(append(slices.Clone(r.commits[:forgery.commit]), forged))
		findings, _ := r.Admin.AuditReport(t)
		WantMentions(t, []string{fmt.Sprint(findings)}, mention)
	}
}

// BenchmarkRetry retries 2,000 running processes, each with two answers to carry, from as many
// clients as the command line uses.
func BenchmarkRetry(b *testing.B) {
	const processes, clients = 2000, 16
	for range b.N {
		b.StopTimer()
		e := Start(b, func(o *server.Options) { o.Logger = slog.New(slog.DiscardHandler) })
		people, protocolID, ids := e.Reviewers(2), e.Publish(PanelOf(3)), make([]string, processes)
		each := func(do func(i int) error) {
			var group errgroup.Group
			group.SetLimit(clients)
			for i := range ids {
				group.Go(func() error { return do(i) })
			}
			Must(0, group.Wait())(b)
		}
		each(func(i int) error {
			ids[i] = e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i)})
			e.Review(people[0], ids[i], "panel", Pass)
			e.Review(people[1], ids[i], "panel", Fail)
			return nil
		})
		longer := e.Publish(strings.Replace(PanelOf(3), "hours: 72", "hours: 144", 1))
		e.Stop() // so that no process is in memory
		e.Restart()

		b.StartTimer()
		each(func(i int) error {
			res, err := e.Admin.RetryProcess(b.Context(), &v1.RetryProcessRequest{ProcessId: ids[i], ProtocolId: longer, Reason: "More time"})
			if err == nil && len(res.Started.Process.Assignments) != 2 {
				return fmt.Errorf("the successor is %v", res.Started.Process)
			}
			return err
		})
	}
}
