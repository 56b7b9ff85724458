package command

import (
	"context"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
)

// DraftProblems returns the problems that SaveDraft would report, and saves nothing.
func (s *Service) DraftProblems(ctx context.Context, request *v1.SaveDraftRequest) ([]*v1.Problem, error) {
	caller, err := identity.Authorize(ctx, access.SaveDraft)
	if err != nil {
		return nil, err
	}
	answer, err := answerOfDraft(request.Draft)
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
	return refusal.Show(process.Shortcomings(assignment.NodeId, answer)), nil
}

func answerOfDraft(draft *v1.Draft) (*ev.Answer, error) {
	return answerOf(&v1.SubmitReviewRequest{
		ResponseJson: draft.ResponseJson, RationaleMd: draft.RationaleMd, Citations: draft.Citations, Confidence: draft.Confidence, Assistance: draft.Assistance,
	})
}
