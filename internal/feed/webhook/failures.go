package webhook

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/feed"
)

// maxFailures bounds a webhook's failed list. Beyond it, each new failure takes the place of the oldest.
const maxFailures = 1000

// failure is an entry of the failed list.
type failure struct {
	delivery
	FailedAt time.Time `json:"failed_at"`
	Error    string    `json:"error"`
}

func failureKey(webhookID, eventID string) string { return webhookID + "." + eventID }

// failedList returns the failures at and under a key, oldest first.
func (s *Service) failedList(ctx context.Context, key string) ([]failure, error) {
	failed, err := list[failure](ctx, s.failures, key)
	slices.SortStableFunc(failed, func(a, b failure) int { return cmp.Or(a.FailedAt.Compare(b.FailedAt), a.FirstAt.Compare(b.FirstAt)) })
	return failed, err
}

// failuresFor is failedList without the events that the feed hides from a reader, who need not be
// the webhook's creator. Endings are always listed. The type and time of any other event would tell
// what goes on in a process.
func (s *Service) failuresFor(ctx context.Context, reader access.Caller, key string) (shown []failure, err error) {
	failed, err := s.failedList(ctx, key)
	if err == nil && len(failed) > 0 {
		err = s.feed.View.Sync(ctx)
	}
	if err != nil {
		return nil, err
	}
	for _, f := range failed {
		var event *feed.Event
		if !feed.IsEnding(f.EventType) {
			event, err = s.eventOf(ctx, f.delivery)
		}
		open := event == nil
		if !open {
			open, err = s.feed.Shows(ctx, reader, event)
		}
		if err != nil {
			return nil, err
		}
		if open {
			shown = append(shown, f)
		}
	}
	return shown, nil
}

func (s *Service) eraseFailures(ctx context.Context, id string) error {
	return s.failures.Each(ctx, id, func(key string, _ []byte) error { return s.failures.Delete(ctx, key) })
}

// giveUp adds a delivery to the failed list.
func (t *turn) giveUp(ctx context.Context, f failure) error {
	if t.failed == nil {
		err := t.holding(ctx, func(ctx context.Context) (err error) {
			t.failed, err = t.failedList(ctx, t.id)
			return err
		})
		if err != nil {
			return err
		}
	}
	// After a crash it can be on the list already.
	t.failed = slices.DeleteFunc(t.failed, func(listed failure) bool { return listed.EventID == f.EventID })
	if len(t.failed) >= maxFailures {
		if err := t.dropOldest(ctx); err != nil {
			return err
		}
	}
	t.failed = append(t.failed, f)
	return put(ctx, t.failures, failureKey(t.id, f.EventID), f)
}

// dropOldest makes room on the failed list. The drop is counted first, so a crash may count it
// twice but cannot hide it.
func (t *turn) dropOldest(ctx context.Context) error {
	eventID := t.failed[0].EventID
	t.failed = t.failed[1:]
	t.Progress.Dropped++
	if err := t.save(ctx); err != nil {
		return err
	}
	t.logger.Warn("a webhook's failed list is full, so its oldest delivery is dropped", "webhook", t.id, "event", eventID)
	return t.holding(ctx, func(ctx context.Context) error {
		if err := t.failures.Delete(ctx, failureKey(t.id, eventID)); err != nil || t.Progress.Dropped%maxFailures != 0 {
			return err
		}
		return t.failures.Scrub(ctx) // each deletion leaves a marker, and those must not grow without end either
	})
}
