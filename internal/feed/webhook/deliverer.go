package webhook

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/crash"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/store"
)

// These intervals are in real time. Only the back-off between attempts uses the engine's clock.
const (
	// pollInterval is how soon a new webhook, a due retry or a free lock is noticed.
	pollInterval = 500 * time.Millisecond
	// restInterval lets events gather, so that a busy feed does not cost two writes for each.
	restInterval = 100 * time.Millisecond
	// saveInterval is how often a holder saves its progress, which renews its lock.
	saveInterval = time.Second
	// lockTimeout is how long a locked record must stay unchanged before another deliverer takes
	// over the lock. That deliverer measures it on its own clock, so clocks need not agree.
	lockTimeout = 5 * time.Second
)

// Run delivers to every webhook, each on its own, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	defer s.transport.CloseIdleConnections()
	var workers sync.WaitGroup
	defer workers.Wait()
	var running sync.Map
	for ctx.Err() == nil {
		err := s.records.Each(ctx, "", func(id string, _ []byte) error {
			if _, known := running.LoadOrStore(id, true); !known {
				workers.Go(func() {
					defer running.Delete(id)
					(&deliverer{Service: s, id: id, name: rand.Text()}).run(ctx)
				})
			}
			return nil
		})
		if err != nil && ctx.Err() == nil {
			s.logger.Warn("could not list the webhooks; it will be tried again", "cause", err)
			sleep(ctx, lockTimeout)
		}
		sleep(ctx, pollInterval)
	}
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

// deliverer serves one webhook. It holds the lock only while it has work, so
// an idle webhook costs no writes.
type deliverer struct {
	*Service
	id, name string
	// revision is the last revision of the record that was seen, and since is when that revision was first seen.
	revision uint64
	since    time.Time
}

func (d *deliverer) run(ctx context.Context) {
	for ctx.Err() == nil {
		err := crash.Contain(func() error { return d.look(ctx) })()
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

// look takes the lock and delivers if there is work and the lock is available. Otherwise it waits briefly.
func (d *deliverer) look(ctx context.Context) error {
	stored, revision, err := d.load(ctx, d.id)
	if err != nil {
		return err
	}
	if revision != d.revision {
		d.revision, d.since = revision, time.Now()
	}
	owner, err := d.ownerOf(ctx, stored.Endpoint)
	if err != nil {
		return err
	}
	now := d.feed.Now()
	_, due := stored.Progress.due(now)
	switch {
	case owner.ended:
	case stored.Holder != "" && stored.Holder != d.name && time.Since(d.since) < lockTimeout:
	case stored.Holder != "", due, stored.takesRedelivery():
		return d.takeTurn(ctx, stored)
	case stored.Progress.takesNew(now):
		return d.lookAtFeed(ctx, stored)
	}
	sleep(ctx, pollInterval)
	return nil
}

func (d *deliverer) lookAtFeed(ctx context.Context, stored record) error {
	page, next, err := d.feed.Page(ctx, stored.Progress.Cursor)
	if len(page) > 0 || errors.Is(err, refusal.StaleCursor) {
		return d.takeTurn(ctx, stored)
	}
	if err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, pollInterval)
	defer cancel()
	if err := d.feed.Await(waiting, next); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

// event reads a delivery's event again, or returns nil if a restored log no longer has it there.
func (d *deliverer) event(ctx context.Context, of delivery) (*feed.Event, error) {
	// Another engine, whose view was ahead of this one, may have made the first attempt.
	if err := d.feed.View.Sync(ctx); err != nil {
		return nil, err
	}
	page, _, err := d.feed.Page(ctx, of.After)
	if err != nil && !errors.Is(err, refusal.StaleCursor) {
		return nil, err
	}
	if len(page) == 0 || page[0].ID != of.EventID {
		return nil, nil
	}
	return page[0], nil
}
