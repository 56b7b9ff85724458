package query_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	. "github.com/assize/assize/internal/server/servertest"
)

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
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, ben := e.User("Ana"), e.User("Ben")
	single, campaign := e.Publish(PanelOf(1)), e.Campaign(ben)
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
	e.Begin(e.Publish(Escalation(t)), &v1.Subject{Id: "campaign", CampaignId: campaign})
	urgent := e.Begin(e.Publish(strings.Replace(PanelOf(1), "hours: 72", "hours: 5", 1)), &v1.Subject{Id: "urgent"})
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

func TestMyAssignmentsAndTheirBundles(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, ben, protocolID := e.User("Ana"), e.User("Ben"), e.Publish(PanelOf(3))
	var mine []*v1.Assignment
	for i := range 3 {
		e.Clock.Advance(time.Second)
		mine = append(mine, e.Claim(ana, e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i)}), "panel").Assignment)
	}
	e.Review(ana, mine[0].ProcessId, "panel", Pass)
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
	t.Parallel()
	e, ctx := Start(t), t.Context()
	panel := e.Reviewers(3)
	started := Must(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: e.Publish(Escalation(t)), Subject: &v1.Subject{
		Id: "s", Title: "S", SubmitterUserId: panel[0].ID, CampaignId: e.Campaign(panel...),
	}}))(t)
	if len(started.Warnings) != 2 || started.Warnings[0].Code != "small_pool" || started.Warnings[1].Code != "overlapping_pools" {
		t.Errorf("warnings: %v", started.Warnings)
	}
	id := started.Process.Id
	Refused(panel[0].ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"}))(t, connect.CodePermissionDenied, "not_eligible")
	e.Review(panel[1], id, "panel", Pass)
	e.Claim(panel[2], id, "panel")
	nodes := Must(e.Admin.ListOpenNodes(ctx, new(v1.ListOpenNodesRequest)))(t).Nodes
	if len(nodes) != 1 || nodes[0].SeatsMissing != 2 || nodes[0].SeatsHeld != 1 || nodes[0].Candidates != 1 {
		t.Errorf("open nodes: %v", nodes)
	}
}
