package command

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/material"
	"github.com/assize/assize/internal/repository"
)

const (
	maxWriterBytes = 64
	// draftLife outlasts the longest deadline that a node can have.
	draftLife = 31 * 24 * time.Hour
)

// A draftOn is a draft as an answer, with the caller's assignment that it is for.
type draftOn struct {
	answer     *ev.Answer
	process    *repository.Process
	assignment *v1.Assignment
}

func (d draftOn) problems() []*v1.Problem {
	return refusal.Show(d.process.Shortcomings(d.assignment.NodeId, d.answer))
}

func (s *Service) placeDraft(ctx context.Context, request *v1.SaveDraftRequest) (on draftOn, err error) {
	caller, err := identity.Authorize(ctx, access.SaveDraft)
	if err != nil {
		return on, err
	}
	draft := request.Draft
	if err := checkDraft(draft); err != nil {
		return on, err
	}
	on.answer, err = answerOf(&v1.SubmitReviewRequest{
		ResponseJson: draft.ResponseJson, RationaleMd: draft.RationaleMd, Citations: draft.Citations, Confidence: draft.Confidence, Assistance: draft.Assistance,
	})
	if err == nil {
		on.process, err = s.Repository.Process(ctx, request.ProcessId, nil)
	}
	if err == nil {
		on.assignment, err = on.process.Own(request.AssignmentId, caller.UserID)
	}
	return on, err
}

// DraftProblems returns the problems that SaveDraft would report, and saves nothing.
func (s *Service) DraftProblems(ctx context.Context, request *v1.SaveDraftRequest) ([]*v1.Problem, error) {
	on, err := s.placeDraft(ctx, request)
	if err != nil {
		return nil, err
	}
	return on.problems(), nil
}

// SaveDraft keeps the caller's unfinished answer. It also accepts a claim that has lapsed or was
// declined or closed, so that what someone typed is never lost for being late.
func (s *Service) SaveDraft(ctx context.Context, request *v1.SaveDraftRequest) (*v1.SaveDraftResponse, error) {
	on, err := s.placeDraft(ctx, request)
	if err != nil {
		return nil, err
	}
	draft, assignment := proto.CloneOf(request.Draft), on.assignment
	if on.process.Latest(assignment.NodeId, assignment.UserId).Status == aggregate.Answered {
		return nil, refusal.AlreadyCompleted.New("you have completed this review, so there is nothing to draft")
	}
	draft.SavedAt, draft.FromProcessId = timestamppb.New(s.Now()), ""
	// A client that sends back the draft which it read is not the page that wrote it.
	if request.Replaces == nil || draft.Revision.GetWriter() == "" || proto.Equal(draft.Revision, request.Replaces) {
		draft.Revision, draft.Form = &v1.DraftRevision{Writer: rand.Text()}, ""
	}
	key := material.DraftKey{UserID: assignment.UserId, ProcessID: request.ProcessId, NodeID: assignment.NodeId}
	if err := s.Drafts.Save(ctx, key, draft, request.Replaces); err != nil {
		return nil, err
	}
	// If the user was erased meanwhile, the erasure may have missed this draft.
	if err := s.checkLiving(ctx, assignment.UserId); errors.Is(err, refusal.Erased) {
		return nil, errors.Join(err, s.Drafts.Erase(ctx, func(userID string) bool { return userID == assignment.UserId }))
	} else if err != nil {
		return nil, err
	}
	return &v1.SaveDraftResponse{
		SavedAt: draft.SavedAt, ReviewUrl: s.PublicURL + "/reviews/" + request.ProcessId + "/" + assignment.Id,
		Problems: on.problems(), Revision: draft.Revision,
	}, nil
}

func checkDraft(draft *v1.Draft) error {
	switch size := proto.Size(draft); {
	case draft == nil:
		return refusal.InvalidRequest.New("a draft is required")
	case size > material.MaxDraftBytes:
		return refusal.InvalidRequest.New("the draft is too long: it has %d bytes, and a draft can have at most %d; shorten it", size, material.MaxDraftBytes)
	case len(draft.Revision.GetWriter()) > maxWriterBytes:
		return refusal.InvalidRequest.New("the writer of the draft's revision can have at most %d bytes", maxWriterBytes)
	}
	return nil
}

func (s *Service) checkLiving(ctx context.Context, userID string) error {
	return s.Repository.Directory.Current(ctx, func(dir *directory.State) error {
		_, err := dir.Living(userID)
		return err
	})
}

// SweepDrafts erases the drafts that were submitted or abandoned. It runs in the background, so
// that submitting a review needs no extra write.
func (s *Service) SweepDrafts(ctx context.Context) error {
	return s.Drafts.Sweep(ctx, func(key material.DraftKey, draft *v1.Draft) (bool, error) {
		var erased bool
		err := s.Repository.Directory.Read(ctx, func(dir *directory.State) error {
			erased = dir.IsErased(key.UserID)
			return nil
		})
		if err != nil || erased || s.Now().Sub(draft.SavedAt.AsTime()) > draftLife {
			return err == nil, err
		}
		process, err := s.Repository.Process(ctx, key.ProcessID, nil)
		return err == nil && process.Latest(key.NodeID, key.UserID).GetStatus() == aggregate.Answered, err
	})
}
