package server_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestASplitPanelGoesToTheExpertAndReplays(t *testing.T) {
	e, ctx := Start(t), t.Context()
	panel, expert, submitter := reviewers(e, 3), e.User("Expert"), e.User("Sam", "submitter")
	id := e.Begin(e.Publish(escalation(t)), &v1.Subject{Id: "s", SubmitterUserId: submitter.ID, CampaignId: e.Campaign(panel...)})
	for i, response := range []string{pass, fail, uncertain} {
		e.Review(panel[i], id, "panel", response)
	}
	if reports := e.Claim(expert, id, "expert").Bundle.Reports; len(reports) != 3 {
		t.Fatalf("the expert got %d reports", len(reports))
	}
	e.Review(expert, id, "expert", fail)

	live := e.Process(id)
	if live.Status != aggregate.Completed || live.Outcome != ev.Outcome_OUTCOME_REJECT || live.DecidingNodeId != "expert_decision" {
		t.Fatalf("ended as %v", live)
	}
	replay := Must(e.Admin.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id}))(t)
	if !proto.Equal(replay.Process, live) || replay.Commits != 9 {
		t.Errorf("replay of %d commits gives %v, live is %v", replay.Commits, replay.Process, live)
	}
	told := func(step *v1.ReplayStep) bool { return step.Text == `Expert answered expert seat 1: verdict = "fail"` }
	if !slices.ContainsFunc(replay.Steps, told) {
		t.Errorf("the story lacks the expert's answer: %v", replay.Steps)
	}
}

func TestOfAHundredSimultaneousClaimsOnThreeSeatsThreeWin(t *testing.T) {
	e := Start(t)
	id := e.Begin(e.Publish(panelOf(3)), &v1.Subject{Id: "s"})
	var won, lost atomic.Int32
	var racers sync.WaitGroup
	gate := make(chan struct{})
	for _, reviewer := range reviewers(e, 100) {
		racers.Go(func() {
			<-gate
			if _, err := reviewer.ClaimReview(t.Context(), &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"}); err == nil {
				won.Add(1)
			} else if strings.Contains(err.Error(), "no_open_seat: ") {
				lost.Add(1)
			}
		})
	}
	close(gate)
	racers.Wait()
	if recorded := len(e.Process(id).Assignments); won.Load() != 3 || lost.Load() != 97 || recorded != 3 {
		t.Errorf("%d won, %d lost, %d recorded", won.Load(), lost.Load(), recorded)
	}
}

func TestRepeatsRecordNothingTwice(t *testing.T) {
	e, ctx := Start(t), t.Context()
	ana, protocolID := e.User("Ana"), e.Publish(panelOf(1))
	start := &v1.StartProcessRequest{ProtocolId: protocolID, Subject: &v1.Subject{Id: "s", Title: "S", NoSubmitter: true}}
	var created atomic.Int32
	var starters sync.WaitGroup
	for range 8 {
		starters.Go(func() {
			if response, err := e.Admin.StartProcess(ctx, start); err != nil {
				t.Error(err)
			} else if response.Created {
				created.Add(1)
			}
		})
	}
	starters.Wait()
	id := Must(e.Admin.StartProcess(ctx, start))(t).Process.Id
	first := e.Claim(ana, id, "panel").Assignment
	e.Clock.Advance(time.Hour)
	if again := e.Claim(ana, id, "panel").Assignment; !proto.Equal(first, again) {
		t.Errorf("claiming again gave %v, not %v", again, first)
	}
	submit := &v1.SubmitReviewRequest{ProcessId: id, AssignmentId: first.Id, ResponseJson: `{"verdict":"pass","amount":4}`}
	Must(ana.SubmitReview(ctx, submit))(t)
	e.Stop()
	e.Restart()
	submit.ResponseJson = `{ "amount": 4.0, "verdict": "pass" }`
	Must(ana.SubmitReview(ctx, submit))(t)
	Must(e.Admin.StartProcess(ctx, start))(t)
	if count := len(commits(t, e, id)); count != 3 || created.Load() != 1 {
		t.Errorf("%d commits, %d starts said created", count, created.Load())
	}

	submit.RationaleMd = "On second thoughts."
	Refused(ana.SubmitReview(ctx, submit))(t, connect.CodeFailedPrecondition, "already_completed")
	start.Subject.BodyMd = "Changed."
	Refused(e.Admin.StartProcess(ctx, start))(t, connect.CodeAlreadyExists, "idempotency_conflict", id)
	start.IdempotencyKey = "second"
	if second := Must(e.Admin.StartProcess(ctx, start))(t); second.Process.Id == id || !second.Created {
		t.Errorf("a new key gave %v", second)
	}
	start.ProtocolId = e.Publish(panelOf(3))
	Refused(e.Admin.StartProcess(ctx, start))(t, connect.CodeAlreadyExists, "idempotency_conflict")
}

func TestLapsesAndDeadlinesFireByThemselvesAndAfterARestart(t *testing.T) {
	e := Start(t)
	id := e.Begin(e.Publish(panelOf(1)), &v1.Subject{Id: "s"})
	claim := e.Claim(e.User("Ana"), id, "panel").Assignment
	e.Clock.Advance(3 * time.Hour)
	Await(t, "the hold lapses", func() bool { return e.Process(id).Assignments[0].Status == aggregate.Lapsed })
	lapse := commits(t, e, id)[2]
	if lapse.Actor != nil || !proto.Equal(lapse.Events[0].GetClaimLapsed().DueAt, claim.HoldUntil) || !lapse.Time.AsTime().Equal(e.Clock.Now()) {
		t.Errorf("the lapse is %v", lapse)
	}

	e.Claim(e.User("Ben"), id, "panel")
	e.Stop()
	e.Clock.Advance(100 * time.Hour)
	e.Restart()
	Await(t, "the deadline fires", func() bool { return e.Process(id).Status == aggregate.Inconclusive })
	var kinds []string
	for _, event := range commits(t, e, id)[4].Events {
		kinds = append(kinds, events.Kind(event))
	}
	if want := []string{"claim_lapsed", "seat_opened", "deadline_reached", "node_closed", "process_ended"}; !slices.Equal(kinds, want) {
		t.Errorf("the last commit holds %v, want %v", kinds, want)
	}
}

func picked(t *testing.T, reviewer *Client, request *v1.PickReviewRequest) string {
	t.Helper()
	response := Must(reviewer.PickReview(t.Context(), request))(t)
	var titles []string
	for _, seat := range response.Seats {
		titles = append(titles, seat.SubjectTitle)
	}
	return strings.Join(titles, " ") + response.NoSeat.GetReason()
}

func TestPickOffersOnlyWhatCanBeClaimed(t *testing.T) {
	e, ctx := Start(t), t.Context()
	ana, ben := e.User("Ana"), e.User("Ben")
	single, campaign := e.Publish(panelOf(1)), e.Campaign(ben)
	want := func(reviewer *Client, request *v1.PickReviewRequest, want string) {
		t.Helper()
		if got := picked(t, reviewer, request); got != want {
			t.Errorf("picked %q, want %q", got, want)
		}
	}
	all := new(v1.PickReviewRequest)
	want(ana, all, "no_work")
	first := e.Begin(single, &v1.Subject{Id: "first"})
	e.Clock.Advance(time.Minute)
	e.Begin(single, &v1.Subject{Id: "anas", SubmitterUserId: ana.ID})
	e.Begin(e.Publish(escalation(t)), &v1.Subject{Id: "campaign", CampaignId: campaign})
	urgent := e.Begin(e.Publish(strings.Replace(panelOf(1), "hours: 72", "hours: 5", 1)), &v1.Subject{Id: "urgent"})
	want(ana, all, "urgent first")
	want(ben, all, "urgent first anas campaign")
	want(ben, &v1.PickReviewRequest{PageSize: 2}, "urgent first")
	want(ben, &v1.PickReviewRequest{CampaignId: campaign}, "campaign")
	want(ben, &v1.PickReviewRequest{ProtocolId: single}, "first anas")
	want(ben, &v1.PickReviewRequest{Purpose: "audit"}, "no_work")
	Refused(ben.PickReview(ctx, &v1.PickReviewRequest{Purpose: "audits"}))(t, connect.CodeInvalidArgument, "invalid_request", "audits")

	Must(ana.DeclineReview(ctx, &v1.DeclineReviewRequest{ProcessId: urgent, AssignmentId: e.Claim(ana, urgent, "panel").Assignment.Id}))(t)
	want(ana, all, "first urgent")
	next := func() *v1.ClaimNextReviewResponse {
		return Must(ana.ClaimNextReview(ctx, new(v1.ClaimNextReviewRequest)))(t)
	}
	if got := next().Assignment.GetProcessId(); got != first {
		t.Errorf("claim-next took %q", got)
	}
	if got := next().NoSeat.GetReason(); got != "only_declined" {
		t.Errorf("claim-next says %q", got)
	}
	held := e.Claim(ben, urgent, "panel").Assignment
	if got := next().NoSeat; got.GetReason() != "all_held" || !proto.Equal(got.HeldUntil, held.HoldUntil) {
		t.Errorf("claim-next says %v", got)
	}
}

func TestClaimNextSpreadsSimultaneousCallers(t *testing.T) {
	e := Start(t)
	protocolID := e.Publish(panelOf(3))
	for i := range 8 {
		e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i)})
	}
	var claimed, turnedAway atomic.Int32
	var callers sync.WaitGroup
	for _, reviewer := range reviewers(e, 30) {
		callers.Go(func() {
			switch response, err := reviewer.ClaimNextReview(t.Context(), new(v1.ClaimNextReviewRequest)); {
			case err != nil:
				t.Error(err)
			case response.Assignment != nil:
				claimed.Add(1)
			case response.NoSeat.Reason == "all_held":
				turnedAway.Add(1)
			}
		})
	}
	callers.Wait()
	if claimed.Load() != 24 || turnedAway.Load() != 6 {
		t.Errorf("%d claimed and %d were told that all is held, of 30 callers on 24 seats", claimed.Load(), turnedAway.Load())
	}
}

func TestNobodySitsOnTheQueue(t *testing.T) {
	e, ctx := Start(t, func(o *server.Options) { o.MaxClaims = 2 }), t.Context()
	ana, protocolID := e.User("Ana"), e.Publish(panelOf(1))
	var ids []string
	for i := range 4 {
		ids = append(ids, e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i)}))
	}
	e.Claim(ana, ids[0], "panel")
	e.Claim(ana, ids[1], "panel")
	e.Stop()
	e.Restart()
	Refused(ana.ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: ids[2], NodeId: "panel"}))(t, connect.CodeResourceExhausted, "too_many_claims")
	Refused(ana.ClaimNextReview(ctx, new(v1.ClaimNextReviewRequest)))(t, connect.CodeResourceExhausted, "too_many_claims")
	e.Review(ana, ids[0], "panel", pass) // its claim is a repeat
	e.Claim(ana, ids[2], "panel")
	e.Clock.Advance(2 * time.Hour)
	e.Claim(ana, ids[3], "panel")
}

func TestMyAssignmentsAndTheirBundles(t *testing.T) {
	e, ctx := Start(t), t.Context()
	ana, ben, protocolID := e.User("Ana"), e.User("Ben"), e.Publish(panelOf(3))
	var mine []*v1.Assignment
	for i := range 3 {
		e.Clock.Advance(time.Second)
		mine = append(mine, e.Claim(ana, e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i)}), "panel").Assignment)
	}
	e.Review(ana, mine[0].ProcessId, "panel", pass)
	Must(ana.DeclineReview(ctx, &v1.DeclineReviewRequest{ProcessId: mine[1].ProcessId, AssignmentId: mine[1].Id}))(t)

	list := func(statuses ...v1.AssignmentStatus) (titles string) {
		for request := (&v1.ListMyAssignmentsRequest{Statuses: statuses, PageSize: 2}); ; {
			page := Must(ana.ListMyAssignments(ctx, request))(t)
			for _, item := range page.Assignments {
				titles += item.SubjectTitle
			}
			if request.PageToken = page.NextPageToken; request.PageToken == "" {
				return titles
			}
		}
	}
	if all, held, ended := list(), list(aggregate.Held), list(aggregate.Answered, aggregate.Declined); all != "210" || held != "2" || ended != "10" {
		t.Errorf("all %q, held %q, ended %q", all, held, ended)
	}
	for i, readable := range []bool{true, false, true} {
		request := &v1.GetAssignmentRequest{ProcessId: mine[i].ProcessId, AssignmentId: mine[i].Id}
		if got := Must(ana.GetAssignment(ctx, request))(t); (got.Bundle != nil) != readable || (got.Assignment.Answer != nil) != (i == 0) {
			t.Errorf("assignment %d is %v", i, got)
		}
		Refused(ben.GetAssignment(ctx, request))(t, connect.CodeFailedPrecondition, "no_claim")
	}
}

func TestOpenNodesCountWhoCouldStillFillThem(t *testing.T) {
	e, ctx := Start(t), t.Context()
	panel := reviewers(e, 3)
	started := Must(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: e.Publish(escalation(t)), Subject: &v1.Subject{
		Id: "s", Title: "S", SubmitterUserId: panel[0].ID, CampaignId: e.Campaign(panel...),
	}}))(t)
	if len(started.Warnings) != 2 || started.Warnings[0].Code != "small_pool" || started.Warnings[1].Code != "overlapping_pools" {
		t.Errorf("warnings: %v", started.Warnings)
	}
	id := started.Process.Id
	Refused(panel[0].ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"}))(t, connect.CodePermissionDenied, "not_eligible")
	e.Review(panel[1], id, "panel", pass)
	e.Claim(panel[2], id, "panel")
	nodes := Must(e.Admin.ListOpenNodes(ctx, new(v1.ListOpenNodesRequest)))(t).Nodes
	if len(nodes) != 1 || nodes[0].SeatsMissing != 2 || nodes[0].SeatsHeld != 1 || nodes[0].Candidates != 1 {
		t.Errorf("open nodes: %v", nodes)
	}
}
