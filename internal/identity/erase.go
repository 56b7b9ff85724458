package identity

import (
	"context"
	"errors"
	"maps"

	"github.com/assize/assize/internal/store"
)

// ErasedName is shown in place of an erased user's name.
const ErasedName = "Erased user"

// Erase overwrites everything that the buckets hold about some users. tokenIDs maps each user's id
// to the ids of their tokens. Calling it again completes an erasure that was interrupted.
func (s *Service) Erase(ctx context.Context, tokenIDs map[string][]string) error {
	for userID, tokens := range tokenIDs {
		for _, tokenID := range tokens {
			if err := s.tokens.Erase(ctx, tokenID); err != nil {
				return err
			}
		}
		err := s.profiles.Erase(ctx, userID)
		if s.names.Remove(userID); err != nil {
			return err
		}
	}
	// The whole index is scanned, because an interrupted sync can leave an entry whose external id is in no
	// profile.
	err := s.external.Each(ctx, "", func(key string, _ []byte) error {
		return s.dropFromShard(ctx, key, func(_, id string) bool {
			_, erased := tokenIDs[id]
			return erased
		})
	})
	if err != nil {
		return err
	}
	return s.external.EraseReplaced(ctx)
}

func (s *Service) dropFromShard(ctx context.Context, key string, drop func(externalID, id string) bool) error {
	for {
		entries, revision, err := s.shard(ctx, key)
		before := len(entries)
		if maps.DeleteFunc(entries, drop); err != nil || len(entries) == before {
			return err
		}
		if err := s.external.put(ctx, key, entries, revision); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}
