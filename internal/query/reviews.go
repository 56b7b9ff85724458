package query

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/material"
	"github.com/assize/assize/internal/paging"
	"github.com/assize/assize/internal/projection"
)

// PickReview lists the seats that the caller can claim.
func (s *Service) PickReview(ctx context.Context, request *v1.PickReviewRequest) (*v1.PickReviewResponse, error) {
	caller, err := identity.Authorize(ctx, access.PickReview)
	if err != nil {
		return nil, err
	}
	scope := projection.Scope{CampaignID: request.CampaignId, ProtocolID: request.ProtocolId, Purpose: request.Purpose}
	if err := s.View.CheckScope(ctx, scope); err != nil {
		return nil, err
	}
	if err := s.View.SyncBoard(ctx); err != nil {
		return nil, err
	}
	limit := paging.Size(request.PageSize)
	var offers projection.Offers
	if err := s.Repository.Directory.Read(ctx, func(dir *directory.State) error {
		offers = s.View.Board.Pick(projection.Search{Scope: scope, UserID: caller.UserID, Directory: dir, Now: s.Now()}, limit)
		return nil
	}); err != nil {
		return nil, err
	}
	all := slices.Concat(offers.Fresh, offers.Declined)
	if len(all) == 0 {
		return &v1.PickReviewResponse{NoSeat: offers.NoSeat()}, nil
	}
	response := new(v1.PickReviewResponse)
	for i, opening := range all[:min(limit, len(all))] {
		response.Seats = append(response.Seats, &v1.Seat{
			ProcessId: opening.ProcessID, NodeId: opening.Node.ID,
			SubjectTitle: opening.SubjectTitle, ProtocolTitle: opening.Plan.Title, NodeTitle: opening.Node.Title,
			Deadline: events.Stamp(opening.Deadline), HoldMinutes: uint32(opening.Plan.Hold / time.Minute),
			OpenSeats: uint32(opening.Free), Declined: i >= len(offers.Fresh),
		})
	}
	return response, nil
}

// ListMyAssignments lists the caller's assignments, newest first.
func (s *Service) ListMyAssignments(ctx context.Context, request *v1.ListMyAssignmentsRequest) (*v1.ListMyAssignmentsResponse, error) {
	caller, err := identity.Authorize(ctx, access.ListMyAssignments)
	if err != nil {
		return nil, err
	}
	const tokenFormat = "%d_%d_%d"
	before, limit := projection.Newest, paging.Size(request.PageSize)
	if request.PageToken != "" {
		if _, err := fmt.Sscanf(request.PageToken, tokenFormat, &before.ClaimedAt, &before.Process, &before.Place); err != nil {
			return nil, paging.ErrToken()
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
		plan, err := s.Repository.Plan(ctx, row.Progress.ProtocolId)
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
	caller, err := identity.Authorize(ctx, access.GetAssignment)
	if err != nil {
		return nil, err
	}
	process, err := s.Repository.Process(ctx, request.ProcessId, nil)
	if err != nil {
		return nil, err
	}
	assignment, err := process.Own(request.AssignmentId, caller.UserID)
	if err != nil {
		return nil, err
	}
	response := &v1.GetAssignmentResponse{
		Assignment: aggregate.Detach(request.ProcessId, assignment), SubjectTitle: process.Progress.Subject.Title, ProtocolTitle: process.Plan.Title,
		Receipt: s.Signing.Signed(process.Receipt(assignment.Id)),
	}
	process.AddAnswer(response.Assignment)
	if aggregate.ClosedByRetry(process.Progress, assignment) {
		response.SuccessorProcessId = aggregate.SuccessorID(request.ProcessId)
	}
	latest := process.Latest(assignment.NodeId, caller.UserID)
	if latest.Id != assignment.Id && latest.Status != aggregate.Reserved {
		response.LaterAssignment = aggregate.Detach(request.ProcessId, latest)
	}
	if latest.Status != aggregate.Answered && latest.Status != aggregate.Reserved {
		if response.Draft, err = s.draftOf(ctx, process.Process, assignment); err != nil {
			return nil, err
		}
	}
	if process.CheckReadable(assignment, s.Now()) == nil {
		response.Bundle = process.Bundle(assignment.Id)
		if err := s.Identity.CompleteBundle(ctx, process.Process, response.Bundle); err != nil {
			return nil, err
		}
	}
	response.Nodes, err = s.wordingOf(ctx, process.Process, assignment, response.Bundle)
	return response, err
}

// wordingOf returns the wording of an assignment's node, and of the nodes that its bundle, if any, draws on.
func (s *Service) wordingOf(ctx context.Context, process *aggregate.Process, own *v1.Assignment, bundle *v1.Bundle) ([]*v1.NodeWording, error) {
	nodes := process.Plan.Wording(bundle, false, own.NodeId)
	if id := process.Started.Subject.AuditedProcessId; id != "" && bundle != nil {
		audited, err := s.Repository.Process(ctx, id, nil)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, audited.Plan.Wording(bundle, true)...)
	}
	return nodes, nil
}

// maxRetriesBack is how many retried processes are searched for a reviewer's earlier work.
const maxRetriesBack = 20

// draftOf returns a reviewer's draft for a node, or nil. If they have none in a retry, it returns
// their latest answer or draft for that node in the processes that it retries.
func (s *Service) draftOf(ctx context.Context, process *aggregate.Process, own *v1.Assignment) (*v1.Draft, error) {
	id := process.Progress.Id
	for range maxRetriesBack {
		if latest := process.Latest(own.NodeId, own.UserId); latest.GetStatus() == aggregate.Answered {
			return process.DraftOfAnswer(latest.Id, id), nil
		}
		draft, err := s.Drafts.Get(ctx, material.DraftKey{UserID: own.UserId, ProcessID: process.Progress.Id, NodeID: own.NodeId})
		if draft != nil && process.Progress.Id != id {
			draft = process.MoveDraft(draft, id)
		}
		retried := process.Started.Subject.RetriedProcessId
		if err != nil || draft != nil || retried == "" {
			return draft, err
		}
		earlier, err := s.Repository.Process(ctx, retried, nil)
		if err != nil {
			return nil, err
		}
		process = earlier.Process
	}
	return nil, nil
}
