package command

import (
	"context"
	"errors"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/repository"
)

// ClaimReview takes a seat, or returns the claim that the caller already holds on the node.
func (s *Service) ClaimReview(ctx context.Context, request *v1.ClaimReviewRequest) (*v1.ClaimReviewResponse, error) {
	caller, err := identity.Authorize(ctx, access.ClaimReview)
	if errors.Is(err, refusal.WrongRole) {
		err = aggregate.ErrNotReviewer() // the reason that the aggregate would give
	}
	if err != nil {
		return nil, err
	}
	slot, err := s.takeSlot(ctx, caller.UserID)
	if err != nil {
		return nil, err
	}
	defer slot.release()
	return s.claim(ctx, caller, request.ProcessId, request.NodeId, slot)
}

func (s *Service) claim(ctx context.Context, caller access.Caller, processID, nodeID string, slot *slot) (*v1.ClaimReviewResponse, error) {
	response := new(v1.ClaimReviewResponse)
	var claimed *aggregate.Process
	err := s.Repository.ChangeProcess(ctx, repository.ProcessChange{
		ProcessID: processID, Actor: caller.Actor(),
		Decide: func(process *aggregate.Process, dir *directory.State, now time.Time) ([]*ev.Event, error) {
			decided, err := process.Decide(aggregate.Claim{
				NodeID: nodeID, UserID: caller.UserID, AssignmentID: identity.NewID(events.AssignmentID, now),
				Facts: process.Facts(dir, nodeID, caller.UserID),
			}, now)
			if len(decided) > 0 {
				err = slot.refusal
			}
			return decided, err
		},
		Done: func(process *repository.Process, commit *ev.Commit) {
			assignment := process.Latest(nodeID, caller.UserID)
			response.Assignment, response.Bundle = aggregate.Detach(processID, assignment), process.Bundle(assignment.Id)
			claimed, slot.used = process.Process, commit != nil
		},
	})
	if err != nil {
		return nil, err
	}
	return response, s.Identity.CompleteBundle(ctx, claimed, response.Bundle)
}

// ClaimNextReview claims the most urgent seat that the caller can have and has not declined.
func (s *Service) ClaimNextReview(ctx context.Context, request *v1.ClaimNextReviewRequest) (_ *v1.ClaimNextReviewResponse, err error) {
	defer func() {
		err = refusal.Unrepeatable(err, "a seat may have been claimed all the same; list your assignments before you ask again, which would claim another")
	}()
	caller, err := identity.Authorize(ctx, access.ClaimNextReview)
	if err != nil {
		return nil, err
	}
	scope := projection.Scope{CampaignID: request.CampaignId, ProtocolID: request.ProtocolId, Purpose: request.Purpose}
	if err := s.View.CheckScope(ctx, scope); err != nil {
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
	// The first try waits only for this engine's writes. Later tries wait for every engine's, and
	// only a later try may answer that there is no seat.
	err = s.View.AwaitBoard(ctx, s.Repository.Written())
	for attempt := 0; err == nil && attempt < repository.MaxAttempts; attempt++ {
		response, failure := s.claimBest(ctx, caller, scope, slot)
		if refused := refusal.As(failure); refused != nil && (refused.Reason.Class == refusal.WrongState || refused.Reason == refusal.NotEligible) {
			response = nil // the board was behind
		} else if failure != nil {
			return nil, failure
		}
		if response != nil && (response.NoSeat == nil || attempt > 0) {
			return response, nil
		}
		err = s.View.SyncBoard(ctx)
	}
	if err == nil {
		err = repository.ErrContended()
	}
	return nil, err
}

func (s *Service) claimBest(ctx context.Context, caller access.Caller, scope projection.Scope, slot *slot) (*v1.ClaimNextReviewResponse, error) {
	var offers projection.Offers
	var release func()
	if err := s.Repository.Directory.Read(ctx, func(dir *directory.State) error {
		offers, release = s.View.Board.Reserve(projection.Search{Scope: scope, UserID: caller.UserID, Directory: dir, Now: s.Now()})
		return nil
	}); err != nil {
		return nil, err
	}
	defer release()
	if len(offers.Fresh) == 0 {
		return &v1.ClaimNextReviewResponse{NoSeat: offers.NoSeat()}, nil
	}
	claimed, err := s.claim(ctx, caller, offers.Fresh[0].ProcessID, offers.Fresh[0].Node.ID, slot)
	if err != nil {
		return nil, err
	}
	// The claim stands whether or not the board catches up; waiting only keeps
	// other callers away from the seat until it does.
	_ = s.View.AwaitBoard(ctx, s.Repository.Written())
	return &v1.ClaimNextReviewResponse{Assignment: claimed.Assignment, Bundle: claimed.Bundle}, nil
}

const releaseBatch = 256

// releaseClaims opens again the seats that a user holds.
func (s *Service) releaseClaims(ctx context.Context, userID string, cause ev.ReleaseCause) (released uint32, err error) {
	for {
		if err := s.View.Sync(ctx); err != nil {
			return released, err
		}
		rows, err := s.View.Assignments(ctx, userID, []v1.AssignmentStatus{aggregate.Held}, projection.Newest, releaseBatch)
		if err != nil || len(rows) == 0 {
			return released, err
		}
		for _, row := range rows {
			err := s.Repository.ChangeProcess(ctx, repository.ProcessChange{
				ProcessID: row.Progress.Id, Decide: just(aggregate.Release{AssignmentID: row.Assignment.Id, Cause: cause}),
				Done: func(_ *repository.Process, commit *ev.Commit) {
					if commit != nil {
						released++
					}
				},
			})
			if err != nil {
				return released, err
			}
		}
	}
}
