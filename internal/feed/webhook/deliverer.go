package webhook

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/crash"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/store"
)

// These intervals are in real time. Only the back-off between attempts uses the engine's clock.
const (
	// clockInterval is how soon a due retry or an expired lock is noticed.
	clockInterval = 500 * time.Millisecond
	// restInterval lets events gather, so that a busy feed does not cost two writes for each.
	restInterval = 100 * time.Millisecond
	// saveInterval is how often a holder saves its progress, which renews its lock.
	saveInterval = time.Second
	// lockTimeout is how long a locked record must stay unchanged before another deliverer takes
	// over the lock. That deliverer measures it on its own clock, so clocks need not agree.
	lockTimeout = 5 * time.Second
)

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

// deliverer serves one webhook. It holds the lock only while it has work, and reads the record only
// when that may have changed, so an idle webhook costs neither writes nor reads.
type deliverer struct {
	*Service
	id, name string
	changed  signal
	// seen is the record as it was last read, and since is when a read last found it changed. The
	// record is read again unless current is set.
	seen    snapshot
	since   time.Time
	current bool
}

func (d *deliverer) run(ctx context.Context) {
	for ctx.Err() == nil {
		err := crash.Contain(func() error { return d.look(ctx) })()
		d.current = d.current && err == nil
		if errors.Is(err, store.ErrNotFound) {
			// A failed delivery may have been recorded while the webhook was being deleted.
			if err = d.eraseFailures(ctx, d.id); err == nil {
				return
			}
		}
		if err != nil && !errors.Is(err, errLockLost) && !errors.Is(err, errEnded) && ctx.Err() == nil {
			d.logger.Warn("could not serve a webhook; it will be tried again", "webhook", d.id, "cause", err)
			sleep(ctx, lockTimeout)
		}
		sleep(ctx, restInterval)
	}
}

// look takes the lock and delivers if there is work and the lock is available. Otherwise it waits
// until that may have changed.
func (d *deliverer) look(ctx context.Context) error {
	if !d.current {
		stored, err := d.load(ctx, d.id)
		if err != nil {
			return err
		}
		if !bytes.Equal(stored.data, d.seen.data) {
			d.since = time.Now()
		}
		d.seen, d.current = stored, true
	}
	stored, moved := &d.seen, d.feed.View.Moved()
	owner, err := d.ownerOf(ctx, stored.Endpoint)
	if err != nil {
		return err
	}
	var retryDue func() bool
	if next, ok := stored.Progress.nextRetry(); ok {
		retryDue = func() bool { return stored.Progress.mayRetry(next, d.feed.Now()) }
	}
	lockExpired := func() bool { return time.Since(d.since) >= lockTimeout }
	takesNew := func() bool { return stored.Progress.takesNew(d.feed.Now()) }
	switch {
	case owner.ended:
		d.await(ctx, moved, nil)
	case stored.Holder != "" && stored.Holder != d.name && !lockExpired():
		d.await(ctx, nil, lockExpired)
	case stored.Holder != "", retryDue != nil && retryDue(), stored.Hurry, stored.takesRedelivery():
		return d.takeTurn(ctx)
	case !takesNew():
		d.await(ctx, nil, func() bool { return takesNew() || (retryDue != nil && retryDue()) })
	default:
		next, err := d.feed.Next(ctx, stored.Progress.Cursor)
		if next != nil || errors.Is(err, refusal.StaleCursor) {
			return d.takeTurn(ctx)
		}
		if err != nil {
			return err
		}
		d.await(ctx, moved, retryDue)
	}
	return nil
}

// await waits until the record changes, moved is closed, or timeHasCome is true. The last two may
// be nil. The engine's clock can jump, so timeHasCome is polled, and must read nothing stored.
func (d *deliverer) await(ctx context.Context, moved <-chan struct{}, timeHasCome func() bool) {
	for timeHasCome == nil || !timeHasCome() {
		var tick <-chan time.Time
		if timeHasCome != nil {
			// All deliverers poll at the same instants, so that the process wakes once for them all.
			now := time.Now()
			tick = time.After(clockInterval - now.Sub(now.Truncate(clockInterval)))
		}
		select {
		case <-tick:
			continue
		case <-d.changed:
			d.current = false
		case <-moved:
		case <-ctx.Done():
		}
		return
	}
}

// eventOf reads a delivery's event again, or returns nil if a restored log no longer has it there.
// The view must be up to date.
func (s *Service) eventOf(ctx context.Context, of delivery) (*feed.Event, error) {
	event, err := s.feed.Next(ctx, of.After)
	if err != nil && !errors.Is(err, refusal.StaleCursor) {
		return nil, err
	}
	if event == nil || event.ID != of.EventID {
		return nil, nil
	}
	return event, nil
}
