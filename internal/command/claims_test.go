package command_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestClaimNextSpreadsSimultaneousCallers(t *testing.T) {
	t.Parallel()
	e := Start(t)
	protocolID := e.Publish(PanelOf(3))
	for i := range 8 {
		e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint(i)})
	}
	var claimed, turnedAway atomic.Int32
	var callers sync.WaitGroup
	for _, reviewer := range e.Reviewers(30) {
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
	t.Parallel()
	e, ctx := Start(t, func(o *server.Options) { o.MaxClaims = 2 }), t.Context()
	ana, protocolID := e.User("Ana"), e.Publish(PanelOf(1))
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
	e.Review(ana, ids[0], "panel", Pass) // its claim is a repeat
	e.Claim(ana, ids[2], "panel")
	e.Clock.Advance(2 * time.Hour)
	e.Claim(ana, ids[3], "panel")
}

func TestEligibilityFollowsTheDirectory(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, ben := e.User("Ana"), e.User("Ben")
	lab := Must(e.Admin.CreateOrganization(ctx, &v1.CreateOrganizationRequest{Name: "Lab", MemberUserIds: []string{ana.ID}}))(t).Organization.Id
	id := e.Begin(e.Publish(strings.Replace(PanelOf(1), "any_participant", "organization_members, organization_id: "+lab, 1)), &v1.Subject{Id: "s"})
	Refused(ben.ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"}))(t, connect.CodePermissionDenied, "not_eligible")
	submit := &v1.SubmitReviewRequest{ProcessId: id, AssignmentId: e.Claim(ana, id, "panel").Assignment.Id, ResponseJson: Pass}

	Must(e.Admin.UpdateOrganizationMembers(ctx, &v1.UpdateOrganizationMembersRequest{OrganizationId: lab, RemoveUserIds: []string{ana.ID}}))(t)
	Refused(ana.SubmitReview(ctx, submit))(t, connect.CodePermissionDenied, "not_eligible")
	Must(e.Admin.UpdateOrganizationMembers(ctx, &v1.UpdateOrganizationMembersRequest{OrganizationId: lab, AddUserIds: []string{ana.ID}}))(t)
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: ana.ID, RemoveRoles: []string{"reviewer"}}))(t)
	Refused(ana.SubmitReview(ctx, submit))(t, connect.CodePermissionDenied, "not_eligible", "reviewer role")
	Must(e.Admin.UpdateUser(ctx, &v1.UpdateUserRequest{UserId: ana.ID, AddRoles: []string{"reviewer"}}))(t)
	Must(ana.SubmitReview(ctx, submit))(t)
}

func TestANodeDeclinedTwentyTimesIsRefusedAndNoLongerOffered(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	ana, ben := e.User("Ana"), e.User("Ben")
	id := e.Begin(e.Publish(PanelOf(1)), &v1.Subject{Id: "s"})
	for declines := range 20 {
		if seats := Must(ana.PickReview(ctx, new(v1.PickReviewRequest)))(t).Seats; len(seats) != 1 {
			t.Fatalf("after %d declines the seats are %v", declines, seats)
		}
		e.Decline(ana, id, "panel")
	}
	Refused(ana.ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"}))(t, connect.CodePermissionDenied, "not_eligible", "20 times")
	if picked := Must(ana.PickReview(ctx, new(v1.PickReviewRequest)))(t); picked.NoSeat.GetReason() != "no_work" {
		t.Errorf("Ana is offered %v", picked)
	}
	e.Review(ben, id, "panel", Pass)
	e.AuditClean()
}

func TestTheSubmittersColleaguesAreExcludedWhenTheSubjectNamesNoOrganization(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	sam, loner, people := e.User("Sam"), e.User("Loner"), e.Reviewers(4)
	organization := func(members ...string) string {
		return Must(e.Admin.CreateOrganization(ctx, &v1.CreateOrganizationRequest{Name: "Lab", MemberUserIds: members}))(t).Organization.Id
	}
	lab := organization(sam.ID, people[0].ID)
	organization(sam.ID, people[1].ID)
	elsewhere := organization(people[3].ID)
	protocolID := e.Publish(strings.Replace(PanelOf(1), "    visibility:", "    conflicts: {exclude_submitter: true, exclude_submitter_organization: true}\n    visibility:", 1))
	start := func(id, submitter, organization string) *v1.StartProcessResponse {
		subject := &v1.Subject{Id: id, Title: id, SubmitterUserId: submitter, OrganizationId: organization}
		return Must(e.Admin.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, Subject: subject}))(t)
	}
	started, named := start("s", sam.ID, ""), start("named", sam.ID, elsewhere)
	if len(started.Warnings) > 0 || len(started.Process.Subject.SubmitterOrganizationIds) != 2 {
		t.Errorf("the start gave %v", started)
	}
	// The organizations are those at the start, and their members those at the claim.
	Must(e.Admin.UpdateOrganizationMembers(ctx, &v1.UpdateOrganizationMembersRequest{OrganizationId: lab, AddUserIds: []string{people[2].ID}, RemoveUserIds: []string{sam.ID}}))(t)
	for _, colleague := range people[:3] {
		Refused(colleague.ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: started.Process.Id, NodeId: "panel"}))(t, connect.CodePermissionDenied, "not_eligible")
		if seats := Must(colleague.PickReview(ctx, new(v1.PickReviewRequest)))(t).Seats; len(seats) != 1 || seats[0].ProcessId != named.Process.Id {
			t.Errorf("a colleague is offered %v", seats)
		}
	}
	e.Review(people[3], started.Process.Id, "panel", Pass)
	if start("s", sam.ID, "").Created {
		t.Error("a repeat made a new process")
	}
	WantMentions(t, []string{start("alone", loner.ID, "").String()}, "excludes nobody")
	e.ExportVerified(started.Process.Id)
	e.AuditClean()
}
