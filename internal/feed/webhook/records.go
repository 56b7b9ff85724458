package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/store"
)

// record is everything stored for a webhook. The lock and the progress are in one bucket value, so
// only the lock's holder can save progress.
type record struct {
	Endpoint endpoint `json:"endpoint"`
	Progress progress `json:"progress"`
	// Holder names the deliverer that has the lock, if one has.
	Holder string `json:"holder,omitempty"`
	// Writes counts the record's changes, so that a holder's save differs from the one before even
	// if it has no progress to show. The bucket's revision cannot say that: it may change by itself.
	Writes uint64 `json:"writes,omitempty"`
	// Redeliver holds the keys of the failures to try again. The webhook's id stands for all.
	Redeliver []string `json:"redeliver,omitempty"`
	// Hurry asks the holder to end every back-off and pause. It does not wait its turn in Redeliver,
	// which is blocked while the retries are full.
	Hurry bool `json:"hurry,omitempty"`
}

// endpoint is a webhook's configuration, which never changes.
type endpoint struct {
	ID        string    `json:"id"`
	URL       string    `json:"url"`
	Secret    string    `json:"secret"`
	Types     []string  `json:"types,omitempty"`
	SourceID  string    `json:"source_id,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	CreatedBy string    `json:"created_by"`
	// EndsWith is the id of the expiring token that created the webhook, which stops when that
	// token does. It is empty if the creator was an admin or the token does not expire.
	EndsWith string `json:"ends_with,omitempty"`
}

func (e endpoint) filter() *v1.FeedFilter {
	return &v1.FeedFilter{Types: e.Types, SourceId: e.SourceID}
}

// owner is an endpoint's creator as they are now.
type owner struct {
	// reader is the caller whose rights decide which events the endpoint gets. A webhook belongs
	// to the deployment, so it keeps the platform role even if its creator loses it.
	reader access.Caller
	// ended is set once the token named by EndsWith has stopped working, and while the creator is deactivated.
	ended   bool
	expires time.Time
}

func (s *Service) ownerOf(ctx context.Context, e endpoint) (found owner, err error) {
	err = s.feed.Repository.Directory.Read(ctx, func(dir *directory.State) error {
		found = owner{reader: access.Caller{UserID: e.CreatedBy, Roles: dir.RolesOf(e.CreatedBy) | access.CreateWebhook.Needs.Roles()}}
		if found.ended = dir.IsDeactivated(e.CreatedBy); found.ended || e.EndsWith == "" {
			return nil
		}
		token, err := dir.Token(e.EndsWith)
		if found.ended = err != nil || !token.Works(s.feed.Now()); err == nil {
			found.expires = token.ExpiresAt
		}
		return err
	})
	if errors.Is(err, refusal.NotFound) { // the log was restored from before the token was issued
		err = nil
	}
	return found, err
}

// A snapshot is a record as it was read, with the bytes and the revision that it had.
type snapshot struct {
	record
	data     []byte
	revision uint64
}

func (s *Service) load(ctx context.Context, id string) (found snapshot, err error) {
	if found.data, found.revision, err = s.records.Get(ctx, id); err == nil {
		err = json.Unmarshal(found.data, &found.record)
	}
	return found, err
}

// change edits a stored record, and retries if another writer changed it in between.
func (s *Service) change(ctx context.Context, id string, edit func(stored *snapshot) error) error {
	for {
		stored, err := s.load(ctx, id)
		if err != nil {
			return err
		}
		if err := edit(&stored); err != nil {
			return err
		}
		stored.Writes++
		data, err := json.Marshal(stored.record)
		if err != nil {
			return err
		}
		if err := s.records.Update(ctx, id, data, stored.revision); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

func put[T any](ctx context.Context, bucket *store.Bucket, key string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return bucket.Put(ctx, key, data)
}

// list returns the values at and under a key.
func list[T any](ctx context.Context, bucket *store.Bucket, key string) (values []T, err error) {
	err = bucket.Each(ctx, key, func(_ string, data []byte) error {
		values = append(values, *new(T))
		return json.Unmarshal(data, &values[len(values)-1])
	})
	return values, err
}

// scrubDeleted takes the secrets of deleted webhooks off the disk. Run calls it too, for a deletion
// that was interrupted.
func (s *Service) scrubDeleted(ctx context.Context) {
	unscrubbed, err := s.records.DeleteIf(ctx, func(string, []byte) (bool, error) { return false, nil })
	if unscrubbed && err == nil {
		err = s.records.Scrub(ctx)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		s.logger.Warn("a deleted webhook's secret may stay on disk until the next start", "cause", err)
	}
}
