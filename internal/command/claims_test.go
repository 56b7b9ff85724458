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
