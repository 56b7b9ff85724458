package identity

import (
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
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
	if err := s.dropExternalIDs(ctx, tokenIDs); err != nil {
		return err
	}
	var scrubs errgroup.Group
	for _, bucket := range []*store.Bucket{s.tokens.Bucket, s.profiles.Bucket, s.external.Bucket, s.mailboxes.Bucket} {
		scrubs.Go(func() error { return bucket.Scrub(ctx) })
	}
	return scrubs.Wait()
}

// dropExternalIDs removes the users who are keys of erased from the index. It reads the whole index,
// because an interrupted sync can leave an entry whose external id is in no profile.
func (s *Service) dropExternalIDs(ctx context.Context, erased map[string][]string) error {
	index, theirs := map[string]shard{}, map[string]bool{}
	err := s.external.scan(ctx, func(key string, entries shard) {
		index[key] = entries
		for externalID, id := range entries {
			if _, is := erased[id]; is {
				theirs[externalID] = true
			}
		}
	})
	if err != nil {
		return err
	}
	// An external id can also have chosen an id that it did not get. Only the users' shards lead to such
	// a choice, so the choices, whose keys sort first, must be dropped before them.
	for _, key := range slices.Sorted(maps.Keys(index)) {
		drop := func(externalID, id string) bool {
			_, is := erased[id]
			return is || (theirs[externalID] && strings.HasPrefix(key, choicePrefix+string(events.UserID)))
		}
		before := len(index[key])
		if maps.DeleteFunc(index[key], drop); len(index[key]) == before {
			continue
		}
		err := s.external.change(ctx, key, func(entries *shard) error {
			*entries = maps.Clone(*entries)
			maps.DeleteFunc(*entries, drop)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
