package command

import (
	"context"
	"errors"
	"slices"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/material"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/repository"
	"github.com/assize/assize/internal/store"
)

const releaseBatch = 256

// EraseUser records a user's erasure, and then carries it out.
func (s *Service) EraseUser(ctx context.Context, request *v1.EraseUserRequest) (*v1.EraseUserResponse, error) {
	err := s.changeDirectory(ctx, access.EraseUser, func(dir *directory.State) ([]*ev.Event, error) { return dir.EraseUser(request.UserId) })
	if err != nil {
		return nil, err
	}
	released, err := s.finishErasing(ctx, func(userID string) bool { return userID == request.UserId })
	if err != nil {
		return nil, err
	}
	user, err := s.Identity.User(ctx, request.UserId)
	return &v1.EraseUserResponse{User: user, ClaimsReleased: released}, err
}

// finishErasing releases the claims, and overwrites the drafts and personal details, of each user
// who is erased in the log and for whom chosen returns true.
func (s *Service) finishErasing(ctx context.Context, chosen func(userID string) bool) (released uint32, err error) {
	tokenIDs := map[string][]string{}
	err = s.Repository.Directory.Current(ctx, func(dir *directory.State) error {
		for _, user := range dir.Users {
			if user.Erased() && chosen(user.ID) {
				tokenIDs[user.ID] = nil
				for _, token := range user.Tokens {
					tokenIDs[user.ID] = append(tokenIDs[user.ID], token.ID)
				}
			}
		}
		return nil
	})
	if err != nil || len(tokenIDs) == 0 {
		return 0, err
	}
	for userID := range tokenIDs {
		count, releaseErr := s.releaseClaims(ctx, userID)
		draftsErr := s.Drafts.Erase(ctx, userID, func(material.DraftKey, *v1.Draft) (bool, error) { return true, nil })
		released, err = released+count, errors.Join(err, releaseErr, draftsErr)
	}
	return released, errors.Join(err, s.Identity.Erase(ctx, tokenIDs))
}

func (s *Service) releaseClaims(ctx context.Context, userID string) (released uint32, err error) {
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
				ProcessID: row.Progress.Id, Decide: just(aggregate.Release{AssignmentID: row.Assignment.Id}),
				Done: func(_ *aggregate.Process, commit *ev.Commit) {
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

// undoIfErased must be called after each write of a user's data to a bucket. If the user was
// erased between the check and the write, the erasure missed that write, so this erases the user's
// data again.
func (s *Service) undoIfErased(ctx context.Context, userID string) error {
	err := s.Repository.Directory.Current(ctx, func(dir *directory.State) error {
		_, err := dir.Living(userID)
		return err
	})
	if errors.Is(err, refusal.Erased) {
		if _, err := s.finishErasing(ctx, func(id string) bool { return id == userID }); err != nil {
			return err
		}
	}
	return err
}

// changeProfile edits the details of a user who is in the directory.
func (s *Service) changeProfile(ctx context.Context, userID string, edit func(*identity.Profile) error) error {
	if err := s.Identity.ChangeProfile(ctx, userID, edit); err != nil {
		return err
	}
	return s.undoIfErased(ctx, userID)
}

// EraseFile records a file's erasure, and then carries it out.
func (s *Service) EraseFile(ctx context.Context, request *v1.EraseFileRequest) (*v1.EraseFileResponse, error) {
	if _, err := identity.Authorize(ctx, access.EraseFile); err != nil {
		return nil, err
	}
	hash := strings.ToLower(request.Sha256)
	switch _, err := s.Files.Size(ctx, hash); {
	case errors.Is(err, store.ErrNotFound):
		return nil, refusal.NotFound.New("the engine holds no file with the SHA-256 %.80q; list a process's materials to find it", request.Sha256)
	case err != nil && !errors.Is(err, store.ErrBlobErased) && !errors.Is(err, store.ErrBlobDamaged):
		return nil, err
	}
	if err := s.changeDirectory(ctx, access.EraseFile, func(dir *directory.State) ([]*ev.Event, error) { return dir.EraseFile(hash), nil }); err != nil {
		return nil, err
	}
	return new(v1.EraseFileResponse), s.Files.Erase(ctx, hash)
}

// FinishErasures completes every erasure that the log records, in case one was interrupted.
func (s *Service) FinishErasures(ctx context.Context) error {
	var hashes []string
	err := s.Repository.Directory.Current(ctx, func(dir *directory.State) error {
		hashes = slices.Clone(dir.ErasedFiles)
		return nil
	})
	if err != nil {
		return err
	}
	_, err = s.finishErasing(ctx, func(string) bool { return true })
	for _, hash := range hashes {
		err = errors.Join(err, s.Files.Erase(ctx, hash))
	}
	return err
}
