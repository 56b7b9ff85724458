package command

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/material"
)

const (
	// maxDraftBytes is enough for an answer that is too long, as typed and as parsed.
	maxDraftBytes = 768 << 10
	// draftLife outlasts the longest deadline that a node can have.
	draftLife = 31 * 24 * time.Hour
)

// SaveDraft keeps the caller's unfinished answer. It also accepts a claim that has lapsed or was
// declined or closed, so that what someone typed is never lost for being late.
func (s *Service) SaveDraft(ctx context.Context, request *v1.SaveDraftRequest) (*v1.SaveDraftResponse, error) {
	caller, err := identity.Authorize(ctx, access.SaveDraft)
	if err != nil {
		return nil, err
	}
	if size := proto.Size(request.Draft); request.Draft == nil || size > maxDraftBytes {
		return nil, refusal.InvalidRequest.New("a draft is required, of at most %d bytes; this one has %d", maxDraftBytes, size)
	}
	draft := proto.CloneOf(request.Draft)
	answer, err := answerOf(&v1.SubmitReviewRequest{
		ResponseJson: draft.ResponseJson, RationaleMd: draft.RationaleMd, Citations: draft.Citations, Confidence: draft.Confidence, Assistance: draft.Assistance,
	})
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
	if process.Latest(assignment.NodeId, caller.UserID).Status == aggregate.Answered {
		return nil, refusal.AlreadyCompleted.New("you have completed this review, so there is nothing to draft")
	}
	draft.SavedAt = timestamppb.New(s.Now())
	if err := s.Drafts.Save(ctx, material.DraftKey{UserID: caller.UserID, ProcessID: request.ProcessId, NodeID: assignment.NodeId}, draft); err != nil {
		return nil, err
	}
	if err := s.undoIfErased(ctx, caller.UserID); err != nil {
		return nil, err
	}
	return &v1.SaveDraftResponse{
		SavedAt: draft.SavedAt, ReviewUrl: s.PublicURL + "/reviews/" + request.ProcessId + "/" + assignment.Id,
		Problems: refusal.Show(process.Shortcomings(assignment.NodeId, answer)),
	}, nil
}

// SweepDrafts erases the drafts that were submitted or abandoned. It runs in the background, so
// that submitting a review needs no extra write.
func (s *Service) SweepDrafts(ctx context.Context) error {
	return s.Drafts.Erase(ctx, "", func(key material.DraftKey, draft *v1.Draft) (bool, error) {
		if s.Now().Sub(draft.SavedAt.AsTime()) > draftLife {
			return true, nil
		}
		process, err := s.Repository.Process(ctx, key.ProcessID, nil)
		return err == nil && process.Latest(key.NodeID, key.UserID).GetStatus() == aggregate.Answered, err
	})
}
