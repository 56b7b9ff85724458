package query_test

import (
	"slices"
	"testing"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestTheCandidatesAreThoseWhoseClaimIsTaken(t *testing.T) {
	t.Parallel()
	e, ctx := Start(t), t.Context()
	people, party := e.Reviewers(7), e.User("Party", "platform")
	id := e.Begin(e.Publish(PanelOf(7)), &v1.Subject{Id: "s", ConflictedUserIds: []string{people[0].ID, party.ID}})
	e.Review(people[1], id, "panel", Pass)
	e.Claim(people[2], id, "panel")
	e.Decline(people[3], id, "panel")
	e.SetRoles(people[4], "submitter")
	request := &v1.ListCandidatesRequest{ProcessId: id, NodeId: "panel", PageSize: 2}
	var listed []string
	for platform := e.User("Platform", "platform"); len(listed) == 0 || request.PageToken != ""; {
		page := Must(platform.ListCandidates(ctx, request))(t)
		for _, candidate := range page.Candidates {
			if listed = append(listed, candidate.UserId); candidate.Declined != (candidate.UserId == people[3].ID) {
				t.Errorf("listed %v", candidate)
			}
		}
		request.PageToken = page.NextPageToken
	}
	for i, person := range people {
		_, err := person.ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: id, NodeId: "panel"})
		if newClaim := err == nil && i != 2; newClaim != slices.Contains(listed, person.ID) {
			t.Errorf("person %d's claim gave %v, and the candidates were %v", i, err, listed)
		}
	}
	for _, reader := range []*Client{party, e.User("Both", "platform", "reviewer")} {
		Refused(reader.ListCandidates(ctx, request))(t, connect.CodePermissionDenied, "blinded")
	}
	Refused(e.Admin.ListCandidates(ctx, &v1.ListCandidatesRequest{ProcessId: id, NodeId: "decision"}))(t, connect.CodeNotFound, "not_found")
	Must(e.Admin.CancelProcess(ctx, &v1.CancelProcessRequest{ProcessId: id, Reason: "Over"}))(t)
	Refused(e.Admin.ListCandidates(ctx, request))(t, connect.CodeFailedPrecondition, "process_finished")
}
