package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
)

// Purposes are those that a protocol can have.
var Purposes = []string{"acceptance", "triage", "ranking", "audit"}

// CheckScope refuses a scope that names something unknown.
func (s *Service) CheckScope(ctx context.Context, scope projection.Scope) error {
	if scope.Purpose != "" && !slices.Contains(Purposes, scope.Purpose) {
		return refusal.InvalidRequest.New("there is no purpose %.40q; the purposes are %s", scope.Purpose, strings.Join(Purposes, ", "))
	}
	return s.checkNamed(ctx, scope.ProtocolID, scope.CampaignID)
}

// PickReview lists the seats that the caller can claim.
func (s *Service) PickReview(ctx context.Context, request *v1.PickReviewRequest) (*v1.PickReviewResponse, error) {
	caller, err := identity.Require(ctx, directory.Reviewer)
	if err != nil {
		return nil, err
	}
	scope := projection.Scope{CampaignID: request.CampaignId, ProtocolID: request.ProtocolId, Purpose: request.Purpose}
	if err := s.CheckScope(ctx, scope); err != nil {
		return nil, err
	}
	if err := s.View.SyncBoard(ctx); err != nil {
		return nil, err
	}
	limit := pageSize(request.PageSize)
	var offers projection.Offers
	if err := s.Reader.Directory.Read(ctx, func(dir *directory.State) error {
		offers = s.View.Board.Pick(projection.Search{Scope: scope, UserID: caller.UserID, Directory: dir, Now: s.Now()}, limit)
		return nil
	}); err != nil {
		return nil, err
	}
	all := slices.Concat(offers.Fresh, offers.Declined)
	if len(all) == 0 {
		return &v1.PickReviewResponse{NoSeat: NoSeat(offers)}, nil
	}
	response := new(v1.PickReviewResponse)
	for i, opening := range all[:min(limit, len(all))] {
		response.Seats = append(response.Seats, &v1.Seat{
			ProcessId: opening.ProcessID, NodeId: opening.Node.ID,
			SubjectTitle: opening.SubjectTitle, ProtocolTitle: opening.Plan.Title, NodeTitle: opening.Node.Title,
			Deadline: stamp(opening.Deadline), HoldMinutes: uint32(opening.Plan.Hold / time.Minute),
			OpenSeats: uint32(opening.Free), Declined: i >= len(offers.Fresh),
		})
	}
	return response, nil
}

// NoSeat says why a search found no fresh seat.
func NoSeat(offers projection.Offers) *v1.NoSeat {
	switch {
	case !offers.HeldUntil.IsZero():
		return &v1.NoSeat{Reason: "all_held", HeldUntil: stamp(offers.HeldUntil), Message: fmt.Sprintf(
			"Others hold every seat that you could take. The first of those holds ends at %s.", offers.HeldUntil.UTC().Format(time.RFC3339))}
	case len(offers.Declined) > 0:
		return &v1.NoSeat{Reason: "only_declined", Message: "The only open seats are ones that you declined. Pick one to claim it again."}
	default:
		return &v1.NoSeat{Reason: "no_work", Message: "No review is waiting for you."}
	}
}

// ListMyAssignments lists the caller's assignments, newest first.
func (s *Service) ListMyAssignments(ctx context.Context, request *v1.ListMyAssignmentsRequest) (*v1.ListMyAssignmentsResponse, error) {
	caller, err := identity.Require(ctx, directory.Reviewer)
	if err != nil {
		return nil, err
	}
	const tokenFormat = "%d_%d_%d"
	before, limit := projection.Newest, pageSize(request.PageSize)
	if request.PageToken != "" {
		if _, err := fmt.Sscanf(request.PageToken, tokenFormat, &before.ClaimedAt, &before.Process, &before.Place); err != nil {
			return nil, errPageToken()
		}
	}
	if err := s.View.Sync(ctx); err != nil {
		return nil, err
	}
	rows, err := s.View.Assignments(ctx, caller.UserID, request.Statuses, before, limit+1)
	if err != nil {
		return nil, err
	}
	response := new(v1.ListMyAssignmentsResponse)
	if len(rows) > limit {
		rows = rows[:limit]
		last := rows[limit-1].Key
		response.NextPageToken = fmt.Sprintf(tokenFormat, last.ClaimedAt, last.Process, last.Place)
	}
	for _, row := range rows {
		plan, err := s.Reader.Plan(ctx, row.Progress.ProtocolId)
		if err != nil {
			return nil, err
		}
		response.Assignments = append(response.Assignments, &v1.MyAssignment{
			Assignment:   aggregate.Detach(row.Progress.Id, row.Assignment),
			SubjectTitle: row.Progress.Subject.Title, ProtocolTitle: plan.Title, NodeTitle: plan.Node(row.Assignment.NodeId).Title,
		})
	}
	return response, nil
}

// GetAssignment returns one of the caller's assignments with their own answer,
// and its bundle if they may still read that.
func (s *Service) GetAssignment(ctx context.Context, request *v1.GetAssignmentRequest) (*v1.GetAssignmentResponse, error) {
	caller, err := identity.Require(ctx, directory.Reviewer)
	if err != nil {
		return nil, err
	}
	process, err := s.Reader.Process(ctx, request.ProcessId, nil)
	if err != nil {
		return nil, err
	}
	assignment, err := process.Own(request.AssignmentId, caller.UserID)
	if err != nil {
		return nil, err
	}
	response := &v1.GetAssignmentResponse{
		Assignment: aggregate.Detach(request.ProcessId, assignment), SubjectTitle: process.Progress.Subject.Title, ProtocolTitle: process.Plan.Title,
		Receipt: s.Signed(audit.Receipt(process.Process, assignment.Id)),
	}
	process.AddAnswer(response.Assignment)
	if process.Latest(assignment.NodeId, caller.UserID).Status != aggregate.Answered {
		key := identity.DraftKey{UserID: caller.UserID, ProcessID: request.ProcessId, NodeID: assignment.NodeId}
		if response.Draft, err = s.Identity.Draft(ctx, key); err != nil {
			return nil, err
		}
	}
	if aggregate.CheckReadable(assignment, s.Now()) == nil {
		response.Bundle = process.Bundle(assignment.Id)
		err = s.CompleteBundle(ctx, process.Process, response.Bundle)
	}
	return response, err
}

// CompleteBundle adds to a bundle what its process's log lacks: the reports under
// audit, and the names of the submitter and the organization where it shows their
// ids. Of the process it reads only what never changes after the start.
func (s *Service) CompleteBundle(ctx context.Context, process *aggregate.Process, bundle *v1.Bundle) (err error) {
	if id := process.Started.Subject.AuditedProcessId; id != "" {
		audited, err := s.Reader.Process(ctx, id, nil)
		if err != nil {
			return err
		}
		process.Plan.AddAudited(bundle, audited.Process)
	}
	subject := bundle.Subject
	if subject.SubmitterUserId != "" {
		if subject.SubmitterName, err = s.Identity.Name(ctx, subject.SubmitterUserId); err != nil {
			return err
		}
	}
	if subject.OrganizationId == "" {
		return nil
	}
	return s.Reader.Directory.Read(ctx, func(dir *directory.State) error {
		organization, err := dir.Group(ev.GroupKind_GROUP_KIND_ORGANIZATION, subject.OrganizationId)
		if err == nil {
			subject.OrganizationName = organization.Name
		}
		return err
	})
}
