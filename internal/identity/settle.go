package identity

import (
	"context"
	"errors"
	"time"

	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/store"
)

const (
	// settleWithin is how long a command may take, after its commit, to write the matching value to a bucket.
	settleWithin = 2 * time.Second
	// settleEntries is how far back Settle reads. It is more entries than the log gains in settleWithin.
	settleEntries = 1 << 15
)

// Settle waits until the users and tokens created up to a log sequence have their profiles and
// hashes in the buckets. Commands write those after their commit, possibly on another engine.
// Settle stops waiting after settleWithin, because a value never appears if it was erased or its
// command was interrupted.
func (s *Service) Settle(ctx context.Context, through uint64) error {
	recent, err := s.repository.Log.Load(ctx, events.Directory, through-min(through, settleEntries))
	if err != nil {
		return err
	}
	giveUp := time.Now().Add(settleWithin)
	for _, entry := range recent {
		commit, err := events.Decode(entry.Data)
		if err != nil {
			return err
		}
		if entry.Seq > through || s.now().Sub(commit.Time.AsTime()) > time.Minute {
			continue
		}
		for _, event := range commit.Events {
			if created := event.GetUserCreated(); created != nil {
				err = awaitKey(ctx, s.profiles.Bucket, created.UserId, giveUp)
			} else if issued := event.GetTokenIssued(); issued != nil {
				err = awaitKey(ctx, s.tokens.Bucket, issued.TokenId, giveUp)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func awaitKey(ctx context.Context, bucket *store.Bucket, key string, giveUp time.Time) error {
	for ; time.Now().Before(giveUp); time.Sleep(5 * time.Millisecond) {
		if _, _, err := bucket.Get(ctx, key); !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return nil
}
