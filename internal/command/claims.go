package command

import (
	"context"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/query"
)

// ClaimReview takes a seat, or returns the claim that the caller already holds on the node.
func (s *Service) ClaimReview(ctx context.Context, request *v1.ClaimReviewRequest) (*v1.ClaimReviewResponse, error) {
	caller, err := identity.CallerOf(ctx)
	if err != nil {
		return nil, err
	}
	if !caller.Roles.Grants(directory.Reviewer) {
		return nil, aggregate.ErrNotReviewer()
	}
	slot, err := s.takeSlot(ctx, caller.UserID)
	if err != nil {
		return nil, err
	}
	defer slot.release()
	return s.claim(ctx, caller, request.ProcessId, request.NodeId, slot)
}

func (s *Service) claim(ctx context.Context, caller identity.Caller, processID, nodeID string, slot *slot) (*v1.ClaimReviewResponse, error) {
	response := new(v1.ClaimReviewResponse)
	var claimed *aggregate.Process
	err := s.execute(ctx, execution{
		processID: processID, actor: caller.Actor(),
		decide: func(process *aggregate.Process, dir *directory.State, now time.Time) ([]*ev.Event, error) {
			decided, err := process.Decide(aggregate.Claim{
				NodeID: nodeID, UserID: caller.UserID, AssignmentID: identity.NewID(events.AssignmentID, now),
				Facts: process.Facts(dir, nodeID, caller.UserID),
			}, now)
			if len(decided) > 0 {
				err = slot.refusal
			}
			return decided, err
		},
		done: func(process *aggregate.Process, commit *ev.Commit) {
			assignment := process.Latest(nodeID, caller.UserID)
			response.Assignment, response.Bundle = aggregate.Detach(processID, assignment), process.Bundle(assignment.Id)
			claimed, slot.used = process, commit != nil
		},
	})
	if err != nil {
		return nil, err
	}
	return response, s.queries.CompleteBundle(ctx, claimed, response.Bundle)
}

// ClaimNextReview claims the most urgent seat that the caller can have and has not declined.
func (s *Service) ClaimNextReview(ctx context.Context, request *v1.ClaimNextReviewRequest) (*v1.ClaimNextReviewResponse, error) {
	caller, err := identity.Require(ctx, directory.Reviewer)
	if err != nil {
		return nil, err
	}
	scope := projection.Scope{CampaignID: request.CampaignId, ProtocolID: request.ProtocolId, Purpose: request.Purpose}
	if err := s.queries.CheckScope(ctx, scope); err != nil {
		return nil, err
	}
	slot, err := s.takeSlot(ctx, caller.UserID)
	if err != nil {
		return nil, err
	}
	defer slot.release()
	if slot.refusal != nil {
		return nil, slot.refusal
	}
	// The first try sees this engine's writes. Later ones, and so any empty
	// answer, see every engine's.
	err = s.view.AwaitBoard(ctx, s.written.Load())
	for attempt := 0; err == nil && attempt < maxAttempts; attempt++ {
		response, failure := s.claimBest(ctx, caller, scope, slot)
		if refused := refusal.As(failure); refused != nil && (refused.Reason.Class == refusal.WrongState || refused.Reason == refusal.NotEligible) {
			response = nil // the board was behind
		} else if failure != nil {
			return nil, failure
		}
		if response != nil && (response.NoSeat == nil || attempt > 0) {
			return response, nil
		}
		err = s.view.SyncBoard(ctx)
	}
	if err == nil {
		err = errContended()
	}
	return nil, err
}

func (s *Service) claimBest(ctx context.Context, caller identity.Caller, scope projection.Scope, slot *slot) (*v1.ClaimNextReviewResponse, error) {
	var offers projection.Offers
	var release func()
	if err := s.reader.Directory.Read(ctx, func(dir *directory.State) error {
		offers, release = s.view.Board.Reserve(projection.Search{Scope: scope, UserID: caller.UserID, Directory: dir, Now: s.now()})
		return nil
	}); err != nil {
		return nil, err
	}
	defer release()
	if len(offers.Fresh) == 0 {
		return &v1.ClaimNextReviewResponse{NoSeat: query.NoSeat(offers)}, nil
	}
	claimed, err := s.claim(ctx, caller, offers.Fresh[0].ProcessID, offers.Fresh[0].Node.ID, slot)
	if err != nil {
		return nil, err
	}
	// The claim stands whether or not the board catches up; waiting only keeps
	// other callers away from the seat until it does.
	_ = s.view.AwaitBoard(ctx, s.written.Load())
	return &v1.ClaimNextReviewResponse{Assignment: claimed.Assignment, Bundle: claimed.Bundle}, nil
}
