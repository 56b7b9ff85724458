package server_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/audit"
	. "github.com/assize/assize/internal/server/servertest"
)

// decide has people answer a new process's panel, a minute apart.
func decide(e *Engine, protocolID, subjectID string, people []*Client, responses ...string) string {
	id := e.Begin(protocolID, &v1.Subject{Id: subjectID})
	for i, response := range responses {
		e.Clock.Advance(time.Minute)
		e.Review(people[i], id, "panel", response)
	}
	return id
}

func mentions(t *testing.T, lines []string, wanted ...string) {
	t.Helper()
	for _, text := range wanted {
		if all := strings.Join(lines, "\n"); !strings.Contains(all, text) {
			t.Errorf("%q is not in:\n%s", text, all)
		}
	}
}

func TestReplayStopsAtAnyEventOrInstant(t *testing.T) {
	e, ctx := Start(t), t.Context()
	began, auditor := e.Clock.Now(), e.User("Both", "auditor", "reviewer")
	id := decide(e, e.Publish(panelOf(3)), "s", reviewers(e, 3), pass, fail, pass)
	whole := Must(auditor.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id}))(t)
	mentions(t, whole.Why, `Reviewer 2 answered panel seat 2: verdict = "fail"`, "2 to accept (needs 2)", "completed: accept, by decision")
	var answers, seen int
	var evaluated bool
	for _, step := range whole.Steps {
		part := Must(auditor.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id, UntilEvent: step.Event}))(t)
		if evaluated = evaluated || step.Kind == "reducer_evaluated"; step.Kind == "response_submitted" {
			answers++
		}
		seen = len(slices.DeleteFunc(part.Process.Assignments, func(a *v1.Assignment) bool { return a.Answer == nil }))
		if len(part.Steps) != int(step.Event) || seen != answers || (part.Process.Nodes[1].Outcome != 0) != evaluated ||
			(part.Process.Status == aggregate.Running) == (step.Kind == "process_ended") {
			t.Fatalf("after %v: %v", step, part)
		}
	}
	part := Must(auditor.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id, UntilTime: timestamppb.New(began.Add(2 * time.Minute))}))(t)
	mentions(t, part.Why, "panel is open, with 2 of 3 answers")
	Refused(auditor.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id, UntilEvent: 99}))(t, connect.CodeInvalidArgument, "invalid_request", fmt.Sprint("has ", len(whole.Steps)))
	Refused(auditor.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id, UntilTime: timestamppb.New(began.Add(-1))}))(t, connect.CodeInvalidArgument, "invalid_request", "before")
}

func TestReplayCountsALapseFromWhenItWasDue(t *testing.T) {
	e, ctx := Start(t), t.Context()
	id := e.Begin(e.Publish(panelOf(1)), &v1.Subject{Id: "s"})
	due := e.Claim(e.User("Ana"), id, "panel").Assignment.HoldUntil.AsTime()
	e.Clock.Advance(100 * time.Hour)
	Await(t, "the deadline", func() bool { return e.Process(id).Status == aggregate.Inconclusive })
	for at, want := range map[time.Time]v1.AssignmentStatus{due.Add(-1): aggregate.Held, due: aggregate.Lapsed} {
		got := Must(e.Admin.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id, UntilTime: timestamppb.New(at)}))(t).Process
		if got.Status != aggregate.Running || got.Assignments[0].Status != want {
			t.Errorf("at %v: %v", at, got)
		}
	}
}

func TestTheSubmittersReplayNamesNoReviewer(t *testing.T) {
	e, ctx := Start(t), t.Context()
	ana, ben, cy, platform := e.User("secret Ana"), e.User("secret Ben"), e.User("secret Cy"), e.User("Platform", "platform")
	id := e.Begin(e.Publish(panelOf(1)), &v1.Subject{Id: "s", ConflictedUserIds: []string{cy.ID}})
	Must(ben.DeclineReview(ctx, &v1.DeclineReviewRequest{ProcessId: id, AssignmentId: e.Claim(ben, id, "panel").Assignment.Id, Reason: "secret"}))(t)
	request := &v1.ReplayProcessRequest{ProcessId: id, ForSubmitter: true}
	Refused(platform.ReplayProcess(ctx, request))(t, connect.CodePermissionDenied, "blinded")
	Must(ana.SubmitReview(ctx, &v1.SubmitReviewRequest{
		ProcessId: id, AssignmentId: e.Claim(ana, id, "panel").Assignment.Id, ResponseJson: pass, RationaleMd: "Sound.",
		Assistance: &v1.Assistance{Provider: "secret", Model: "secret"},
	}))(t)
	text := Must(platform.ReplayProcess(ctx, request))(t).String()
	if strings.Contains(text, "secret") || strings.Contains(text, "usr_") {
		t.Error(text)
	}
	mentions(t, []string{text}, "Sound.", "A reviewer declined")
	Refused(platform.ReplayProcess(ctx, &v1.ReplayProcessRequest{ProcessId: id}))(t, connect.CodePermissionDenied, "wrong_role")
}

func TestWhatIfNeverGuesses(t *testing.T) {
	e, ctx := Start(t), t.Context()
	id := decide(e, e.Publish(panelOf(3)), "s", reviewers(e, 3), fail, pass, pass)
	for _, c := range []struct {
		source, says string
		nodeMap      map[string]string
		want         ev.Outcome
	}{
		{source: panelOf(3), says: "2 to accept", want: ev.Outcome_OUTCOME_ACCEPT},
		{source: strings.ReplaceAll(panelOf(3), "panel", "jury"), says: "2 to accept", want: ev.Outcome_OUTCOME_ACCEPT},
		{source: panelOf(1), says: "the earliest 1 of the 3", want: ev.Outcome_OUTCOME_REJECT},
		{source: panelOf(5), says: "panel needs 5 answers, and panel has 3"},
		{source: strings.Replace(panelOf(3), "required: [verdict]", "required: [verdict, amount]", 1), says: "cannot take the answer of panel seat 1"},
		{source: panelOf(3), nodeMap: map[string]string{"panel": "jury"}, says: `the answers of "jury"`},
		{source: escalation(t), nodeMap: map[string]string{"panel": "panel"}, says: "expert was skipped", want: ev.Outcome_OUTCOME_ACCEPT},
	} {
		got := Must(e.Admin.WhatIf(ctx, &v1.WhatIfRequest{ProcessId: id, UnderSource: c.source, NodeMap: c.nodeMap}))(t).Results[0]
		if got.WouldBe != c.want || (len(got.Missing) > 0) != (c.want == 0) {
			t.Errorf("want %v: %v", c.want, got)
		}
		mentions(t, slices.Concat(got.Missing, got.Reasons), c.says)
	}
}

func TestWhatIfCountsFinishedProcessesOnly(t *testing.T) {
	e, ctx := Start(t), t.Context()
	protocolID, people, both := e.Publish(panelOf(3)), reviewers(e, 3), e.User("Both", "auditor", "reviewer")
	decide(e, protocolID, "a", people, fail, pass, pass)
	decide(e, protocolID, "b", people, fail, pass, pass)
	decide(e, protocolID, "c", people, pass, pass, pass)
	running := decide(e, protocolID, "d", people, fail)
	got := Must(both.WhatIf(ctx, &v1.WhatIfRequest{Filter: new(v1.ProcessFilter), UnderSource: panelOf(1), MaxResults: 1}))(t)
	if got.Processes != 3 || got.Changed != 2 || got.Unchanged != 1 || len(got.Results) != 1 || got.ResultsOmitted != 1 || got.Transitions[1].Count != 2 {
		t.Error(got)
	}
	Refused(both.WhatIf(ctx, &v1.WhatIfRequest{ProcessId: running, UnderProtocolId: protocolID}))(t, connect.CodePermissionDenied, "blinded")
}

func TestAnAuditSampleIsBlindedConflictedAndRepeatable(t *testing.T) {
	e, ctx := Start(t), t.Context()
	protocolID, people := e.Publish(panelOf(1)), reviewers(e, 2)
	var ids []string
	for i := range 5 {
		id := e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i), Artifacts: []*ev.Artifact{e.Upload("a.txt", "text/plain", []byte("A"))}})
		claim := e.Claim(people[0], id, "panel")
		Must(people[0].SubmitReview(ctx, &v1.SubmitReviewRequest{
			ProcessId: id, AssignmentId: claim.Assignment.Id, ResponseJson: `{"verdict":"pass","amount":1,"grade":"fail"}`,
			RationaleMd: "Sound.", Citations: []*ev.Citation{{Uri: claim.Bundle.Materials[0].Uri}},
		}))(t)
		ids = append(ids, id)
	}
	Must(e.Admin.CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: decide(e, protocolID, "cancelled", nil), Reason: "Withdrawn."}))(t)
	Refused(e.Admin.StartAuditSample(ctx, &v1.StartAuditSampleRequest{ProtocolId: protocolID, Size: 1, Seed: "s"}))(t, connect.CodeInvalidArgument, "invalid_request", "must be audit")

	for hidden, shown := range map[string]int{"[]": 1, "[prior_scores]": 0} {
		source := strings.NewReplacer("acceptance", "audit", "verdict", "grade", "hidden: []", "hidden: "+hidden).Replace(panelOf(1))
		request := &v1.StartAuditSampleRequest{ProtocolId: e.Publish(source), Size: 2, Seed: "spring"}
		for _, started := range Must(e.Admin.StartAuditSample(ctx, request))(t).Started {
			id := started.Process.Id
			Refused(people[0].ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"}))(t, connect.CodePermissionDenied, "not_eligible")
			claim := e.Claim(people[1], id, "panel")
			bundle, report := claim.Bundle, claim.Bundle.Reports[0]
			if !report.Audited || report.RationaleMd != "Sound." || len(report.Response.GetFields()) != 3*shown || len(bundle.Results) != shown ||
				report.Citations[0].Uri != bundle.Materials[0].Uri || strings.Contains(bundle.String(), people[0].ID) {
				t.Errorf("hiding %s: %v", hidden, bundle)
			}
			e.Review(people[1], id, "panel", `{"grade":"pass"}`)
			if later := Must(people[1].GetAssignment(ctx, &v1.GetAssignmentRequest{ProcessId: id, AssignmentId: claim.Assignment.Id}))(t); !proto.Equal(later.Bundle, bundle) {
				t.Errorf("the bundle became %v", later.Bundle)
			}
		}
		again := Must(e.Admin.StartAuditSample(ctx, request))(t)
		for i, id := range audit.Draw("spring", ids, 2) {
			if again.Population != 5 || again.Started[i].Created || again.Started[i].Process.Subject.AuditedProcessId != id {
				t.Errorf("the repeat gave %v", again)
			}
		}
	}
	e.AuditClean()
}

func TestConflictedUsersAreLeftOutEverywhere(t *testing.T) {
	e, ctx := Start(t), t.Context()
	protocolID, ana, ben := e.Publish(panelOf(25)), e.User("Ana", "reviewer", "auditor"), e.User("Ben")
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
	mentions(t, []string{started.String()}, "only 1 are eligible")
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
