package identity

import (
	"context"
	"encoding/json"
	"errors"
	"maps"

	"golang.org/x/sync/errgroup"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/store"
)

// ErasedName is shown in place of an erased user's name.
const ErasedName = "Erased user"

func errErased() error {
	return refusal.Erased.New("that user was erased, and their id can never be used again; create a user with a new id")
}

// Erase removes from disk everything that the buckets hold about some users. tokenIDs maps each
// user's id to the ids of their tokens. Calling it again completes an erasure that was interrupted.
//
// An empty value is left under each key, so that a write which was already on its way fails.
func (s *Service) Erase(ctx context.Context, tokenIDs map[string][]string) error {
	for userID, tokens := range tokenIDs {
		for _, tokenID := range tokens {
			if err := s.tokens.set(ctx, tokenID, tokenRecord{}); err != nil {
				return err
			}
		}
		if err := s.mailboxes.set(ctx, userID, Mailbox{Erased: true}); err != nil {
			return err
		}
		err := s.profiles.set(ctx, userID, Profile{Erased: true})
		if s.names.Remove(userID); err != nil {
			return err
		}
	}
	err := s.dropMailedLinks(ctx, func(link tokenRecord) bool {
		_, erased := tokenIDs[link.Mailed.UserID]
		return erased
	})
	if err != nil {
		return err
	}
	// The whole index is scanned, because an interrupted sync can leave an entry whose external id is in no
	// profile.
	err = s.external.Scan(ctx, func(key string, data []byte) error {
		var entries shard
		if err := json.Unmarshal(data, &entries); err != nil || !entries.drop(tokenIDs) {
			return err
		}
		return s.dropFromShard(ctx, key, tokenIDs)
	})
	if err != nil {
		return err
	}
	var scrubs errgroup.Group
	for _, bucket := range []*store.Bucket{s.tokens.Bucket, s.profiles.Bucket, s.external.Bucket, s.mailboxes.Bucket} {
		scrubs.Go(func() error { return bucket.Scrub(ctx) })
	}
	return scrubs.Wait()
}

// drop removes the entries of the users who are keys of erased, and reports whether there were any.
func (entries shard) drop(erased map[string][]string) bool {
	before := len(entries)
	maps.DeleteFunc(entries, func(_, id string) bool {
		_, is := erased[id]
		return is
	})
	return len(entries) < before
}

func (s *Service) dropFromShard(ctx context.Context, key string, erased map[string][]string) error {
	for {
		entries, revision, err := s.shard(ctx, key)
		if err != nil || !entries.drop(erased) {
			return err
		}
		if err := s.external.put(ctx, key, entries, revision); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}
