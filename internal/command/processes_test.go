package command_test

import (
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestASplitPanelGoesToTheExpertAndReplays(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	panel, expert, submitter := e.Reviewers(3), e.User("Expert"), e.User("Sam", "submitter")
	id := e.Begin(e.Publish(Escalation(t)), &v1.Subject{Id: "s", SubmitterUserId: submitter.ID, CampaignId: e.Campaign(panel...)})
	for i, response := range []string{Pass, Fail, Uncertain} {
		e.Review(panel[i], id, "panel", response)
	}
	if reports := e.Claim(expert, id, "expert").Bundle.Reports; len(reports) != 3 {
		t.Fatalf("the expert got %d reports", len(reports))
	}
	e.Review(expert, id, "expert", Fail)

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

func TestConflictedUsersAreLeftOutEverywhere(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	protocolID, ana, ben := e.Publish(PanelOf(25)), e.User("Ana", "reviewer", "auditor"), e.User("Ben")
	start := func(audited string, conflicted ...string) (*v1.StartProcessResponse, error) {
		return e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, Subject: &v1.Subject{
			Id: "s", Title: "S", SubmitterUserId: ben.ID, ConflictedUserIds: conflicted, AuditedProcessId: audited,
		}})
	}
	Refused(start("rpr_x"))(t, connect.CodeInvalidArgument, "invalid_subject", "audited_process_id")
	Refused(start("", "usr_0000nobody"))(t, connect.CodeInvalidArgument, "invalid_subject", "conflicted_user_ids/0")
	Refused(start("", make([]string, aggregate.MaxConflicted+1)...))(t, connect.CodeInvalidArgument, "invalid_subject", "the limit is")
	e.User("Cy")
	started := Must(start("", ana.ID, ben.ID, ana.ID))(t)
	WantMentions(t, []string{started.String()}, "reviewers and has 1 eligible")
	if Must(start("", ben.ID, ana.ID))(t).Created {
		t.Error("the same people in another order made a new process")
	}
	if open := Must(e.Admin.ListOpenNodes(ctx, new(v1.ListOpenNodesRequest)))(t).Nodes[0]; open.Candidates != 1 {
		t.Error(open)
	}
	if seats := Must(ana.PickReview(ctx, new(v1.PickReviewRequest)))(t).Seats; len(seats) > 0 {
		t.Error(seats)
	}
	if outline := Must(ana.GetProcess(ctx, &v1.GetProcessRequest{ProcessId: started.Process.Id}))(t).String(); strings.Contains(outline, "usr_") {
		t.Error(outline)
	}
}
