package command

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/repository"
)

// SubmitReview records the caller's answer, and whatever follows from it.
func (s *Service) SubmitReview(ctx context.Context, request *v1.SubmitReviewRequest) (*v1.SubmitReviewResponse, error) {
	caller, err := identity.Authorize(ctx, access.SubmitReview)
	if err != nil {
		return nil, err
	}
	answer, err := answerOf(request)
	if err != nil {
		return nil, err
	}
	response := new(v1.SubmitReviewResponse)
	var reserved *v1.Process // set if the answer opened a node that earlier answers wait for
	err = s.endClaim(ctx, caller, access.SubmitReview, repository.ProcessChange{
		ProcessID: request.ProcessId,
		Decide: func(process *aggregate.Process, dir *directory.State, now time.Time) ([]*ev.Event, error) {
			facts := process.Facts(dir, process.Assignment(request.AssignmentId).GetNodeId(), caller.UserID)
			return process.Decide(aggregate.Respond{AssignmentID: request.AssignmentId, UserID: caller.UserID, Answer: answer, Facts: facts}, now)
		},
		Done: func(process *repository.Process, _ *ev.Commit) {
			response.Assignment = aggregate.Detach(request.ProcessId, process.Assignment(request.AssignmentId))
			response.Receipt = process.Receipt(request.AssignmentId)
			if aggregate.NextToCarry(process.Progress) != nil {
				reserved = proto.CloneOf(process.Progress)
			}
		},
	})
	if reserved != nil {
		_, _ = s.carryAll(ctx, reserved, sources{}) // if this fails, the timer loop tries again and logs its own failure
	}
	response.Receipt = s.Signing.Signed(response.Receipt)
	return response, err
}

// DeclineReview gives the caller's seat back.
func (s *Service) DeclineReview(ctx context.Context, request *v1.DeclineReviewRequest) (*v1.DeclineReviewResponse, error) {
	caller, err := identity.Authorize(ctx, access.DeclineReview)
	if err != nil {
		return nil, err
	}
	response := new(v1.DeclineReviewResponse)
	return response, s.endClaim(ctx, caller, access.DeclineReview, repository.ProcessChange{
		ProcessID: request.ProcessId,
		Decide:    just(aggregate.Decline{AssignmentID: request.AssignmentId, UserID: caller.UserID, Reason: request.Reason}),
		Done: func(process *repository.Process, _ *ev.Commit) {
			response.Assignment = aggregate.Detach(request.ProcessId, process.Assignment(request.AssignmentId))
		},
	})
}

// endClaim carries out a command that ends the caller's own assignment. If the caller has such an
// assignment, the aggregate decides, even if they have lost the reviewer role. If they have
// neither the assignment nor the role, the refusal names the missing role.
func (s *Service) endClaim(ctx context.Context, caller access.Caller, operation *access.Operation, change repository.ProcessChange) error {
	done, ended := change.Done, false
	change.Actor, change.Done = caller.Actor(), func(process *repository.Process, commit *ev.Commit) {
		ended = commit != nil
		done(process, commit)
	}
	err := s.Repository.ChangeProcess(ctx, change)
	if ended {
		s.holds.ended(caller.UserID)
	}
	if errors.Is(err, refusal.NoClaim) || errors.Is(err, refusal.NotFound) {
		return cmp.Or(caller.MayOnOthers(operation), err)
	}
	return err
}

func answerOf(request *v1.SubmitReviewRequest) (*ev.Answer, error) {
	var problems refusal.Problems
	if request.Response != nil && request.ResponseJson != "" {
		problems.Add("conflict", "/response_json", "cannot be given together with response")
	}
	answer := &ev.Answer{
		ResponseJson: cmp.Or(request.ResponseJson, jsonText(&problems, "/response", request.Response)),
		RationaleMd:  request.RationaleMd, Citations: request.Citations, Confidence: request.Confidence,
	}
	if declared := request.Assistance; declared != nil {
		answer.Assistance = &ev.Assistance{
			Provider: declared.Provider, Model: declared.Model, ConfigJson: jsonText(&problems, "/assistance/config", declared.Config),
		}
	}
	return answer, problems.Refuse(refusal.InvalidResponse, "the answer was not recorded")
}
