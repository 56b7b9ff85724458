package identity

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/store"
)

const (
	// ActAsHeader names the reviewer for whom a delegate calls.
	ActAsHeader = "Assize-Act-As"

	maxExternalIDLength = 255
)

// A shard is one part of the index from external ids to the engine's ids. A bucket's keys cannot
// be erased, so a shard's key holds only 12 bits of the external id's hash, and the id itself is
// in the value.
type shard map[string]string

func shardKey(kind events.Prefix, externalID string) string {
	return string(kind) + fmt.Sprintf("%x", digest(externalID))[:3]
}

func (s *Service) shard(ctx context.Context, key string) (shard, uint64, error) {
	entries, revision, err := s.external.get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return shard{}, 0, nil
	}
	return entries, revision, err
}

// checkExternalID refuses an external id that cannot be sent in ActAsHeader, or that could be
// mistaken for a user id.
func checkExternalID(id string) error {
	var problems refusal.Problems
	problems.RequiredText("/external_id", id, maxExternalIDLength)
	if id != strings.TrimSpace(id) || strings.ContainsFunc(id, unicode.IsControl) {
		problems.Add("invalid", "/external_id", "must have no control character, and no space at either end")
	}
	if events.UserID.Fits(id) {
		problems.Add("invalid", "/external_id", "has the form of the engine's own user ids; put a prefix such as app: before it")
	}
	return problems.Refuse(refusal.InvalidRequest, "nothing was synced")
}

// Reserve returns the engine's id for an external id, and generates one the first time. Concurrent
// callers get the same id, even on different engines.
func (s *Service) Reserve(ctx context.Context, kind events.Prefix, externalID string) (string, error) {
	if err := checkExternalID(externalID); err != nil {
		return "", err
	}
	for key := shardKey(kind, externalID); ; {
		entries, revision, err := s.shard(ctx, key)
		if id := entries[externalID]; id != "" || err != nil {
			return id, err
		}
		entries[externalID] = NewID(kind, s.now())
		if err := s.external.put(ctx, key, entries, revision); !errors.Is(err, store.ErrConflict) {
			return entries[externalID], err
		}
	}
}

// UserIDs returns the user id of each external id, or refuses the first that has none.
func (s *Service) UserIDs(ctx context.Context, externalIDs []string) (ids []string, err error) {
	read := map[string]shard{}
	for _, externalID := range externalIDs {
		key := shardKey(events.UserID, externalID)
		if read[key] == nil {
			if read[key], _, err = s.shard(ctx, key); err != nil {
				return nil, err
			}
		}
		if read[key][externalID] == "" {
			return nil, refusal.NotFound.New("no user has the external id %.80q; call SyncUser first", externalID)
		}
		ids = append(ids, read[key][externalID])
	}
	return ids, nil
}

// actAs returns the caller that a delegate becomes by naming a user.
func (s *Service) actAs(ctx context.Context, delegate access.Caller, named []string) (caller access.Caller, err error) {
	// The roles are read again, because they may have been given a moment ago through another engine.
	err = s.repository.Directory.Read(ctx, func(dir *directory.State) error { return delegate.MayActForOthers(dir.RolesOf(delegate.UserID)) })
	if err != nil {
		return access.Caller{}, err
	}
	if len(named) != 1 || named[0] == "" {
		return access.Caller{}, refusal.InvalidRequest.New("%s must be sent once, with a user id or an external id; leave it out to call as yourself", ActAsHeader)
	}
	if !events.UserID.Fits(named[0]) {
		if named, err = s.UserIDs(ctx, named); err != nil {
			return access.Caller{}, err
		}
	}
	err = s.repository.Directory.Read(ctx, func(dir *directory.State) error {
		roles, err := dir.ActFor(named[0])
		if err == nil {
			caller = access.Caller{UserID: named[0], TokenID: delegate.TokenID, DelegateID: delegate.UserID, Roles: roles, ReviewOnly: true, Until: delegate.Until}
		}
		return err
	})
	return caller, err
}
