package command

import (
	"context"
	"errors"
	"slices"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/store"
)

// EraseUser records a user's erasure, and then carries it out.
func (s *Service) EraseUser(ctx context.Context, request *v1.EraseUserRequest) (*v1.EraseUserResponse, error) {
	caller, err := identity.Authorize(ctx, access.EraseUser)
	if err == nil {
		err = s.Identity.Resolve(ctx, events.UserID, &request.UserId)
	}
	if err == nil {
		err = s.Repository.Directory.Change(ctx, caller.Actor(), func(dir *directory.State) ([]*ev.Event, error) {
			if err := caller.MayOnUser(access.EraseUser, dir, request.UserId); err != nil {
				return nil, err
			}
			return dir.EraseUser(request.UserId)
		})
	}
	if err != nil {
		return nil, err
	}
	released, err := s.eraseUsers(context.WithoutCancel(ctx), []string{request.UserId})
	if err != nil {
		return nil, err
	}
	user, err := s.Identity.User(ctx, request.UserId)
	return &v1.EraseUserResponse{User: user, ClaimsReleased: released, Caveat: s.erasureCaveat()}, err
}

func (s *Service) erasureCaveat() string {
	if !s.Repository.Log.Replicated() {
		return ""
	}
	return "Each NATS server can keep a copy in its Raft log until its next snapshot, within about three minutes. One that is down keeps its copy until it has caught up."
}

// eraseUsers releases the claims of users whom the log records as erased, and removes their drafts
// and personal details from disk.
func (s *Service) eraseUsers(ctx context.Context, userIDs []string) (released uint32, err error) {
	tokenIDs := map[string][]string{}
	err = s.Repository.Directory.Current(ctx, func(dir *directory.State) error {
		for _, id := range userIDs {
			user, err := dir.User(id)
			if err != nil {
				return err
			}
			tokenIDs[id] = nil
			for _, token := range user.Tokens {
				tokenIDs[id] = append(tokenIDs[id], token.ID)
			}
		}
		return nil
	})
	if err != nil || len(userIDs) == 0 {
		return 0, err
	}
	for _, id := range userIDs {
		count, failure := s.releaseClaims(ctx, id, ev.ReleaseCause_RELEASE_CAUSE_USER_ERASED)
		released, err = released+count, errors.Join(err, failure)
	}
	err = errors.Join(err, s.Identity.Erase(ctx, tokenIDs), s.Drafts.Erase(ctx, func(userID string) bool {
		_, chosen := tokenIDs[userID]
		return chosen
	}))
	if err != nil {
		return released, err
	}
	return released, s.noteErased(ctx, userIDs)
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
	return &v1.EraseFileResponse{Caveat: s.erasureCaveat()}, s.eraseFiles(context.WithoutCancel(ctx), []string{hash})
}

// eraseFiles removes from disk the files that the log records as erased.
func (s *Service) eraseFiles(ctx context.Context, hashes []string) error {
	if len(hashes) == 0 {
		return nil
	}
	for _, hash := range hashes {
		if err := s.Files.MarkErased(ctx, hash); err != nil {
			return err
		}
	}
	if err := s.Files.Scrub(ctx); err != nil {
		return err
	}
	return s.noteErased(ctx, hashes)
}

// noteErased records that the erasures of these users or files are finished. Each note names the
// log, because a backup can hold both a note and what was erased while the backup was being taken.
func (s *Service) noteErased(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := s.Erasures.Put(ctx, name, []byte(s.Repository.Log.ID())); err != nil {
			return err
		}
	}
	return nil
}

// FinishErasures completes the erasures that the log records and that were interrupted.
func (s *Service) FinishErasures(ctx context.Context) error {
	finished := map[string]bool{}
	err := s.Erasures.Scan(ctx, func(name string, logID []byte) error {
		finished[name] = string(logID) == s.Repository.Log.ID()
		return nil
	})
	if err != nil {
		return err
	}
	var userIDs, hashes []string
	err = s.Repository.Directory.Current(ctx, func(dir *directory.State) error {
		for _, user := range dir.Users {
			if user.Erased() && !finished[user.ID] {
				userIDs = append(userIDs, user.ID)
			}
		}
		hashes = slices.DeleteFunc(slices.Clone(dir.ErasedFiles), func(hash string) bool { return finished[hash] })
		return nil
	})
	if err != nil {
		return err
	}
	_, err = s.eraseUsers(ctx, userIDs)
	return errors.Join(err, s.eraseFiles(ctx, hashes))
}
