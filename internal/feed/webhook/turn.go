package webhook

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/crash"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/metrics"
)

const (
	// redeliveryBatch is how many failed deliveries are moved back to the retries at once. The
	// retries can exceed maxRetrying by this many.
	redeliveryBatch = 250
	relockTimeout   = 2 * time.Second
)

var (
	errLockLost = errors.New("another deliverer has the lock")
	errEnded    = errors.New("the token that made the webhook has stopped working")
)

// A turn is one period for which a deliverer holds a webhook's lock. Its record is newer than the
// stored one and always consistent, so it can be saved at any time.
type turn struct {
	*deliverer
	record
	saves <-chan time.Time
	// page is the events after the cursor that have been read.
	page []*feed.Event
	// failed is the failed list, oldest first, or nil until it is needed.
	failed []failure
}

func (r *record) takesRedelivery() bool {
	return len(r.Redeliver) > 0 && len(r.Progress.Retrying) <= maxRetrying
}

// takeTurn takes the lock, unless the record has changed since it was read,
// and delivers until nothing more may be tried.
func (d *deliverer) takeTurn(ctx context.Context) error {
	d.current = false
	err := d.change(ctx, d.id, func(stored *snapshot) error {
		if !bytes.Equal(stored.data, d.seen.data) {
			return errLockLost
		}
		stored.Holder = d.name
		return nil
	})
	if err != nil {
		return err
	}
	t := &turn{deliverer: d, record: d.seen.record, saves: time.Tick(saveInterval)}
	for busy := true; busy && err == nil; {
		busy, err = t.step(ctx)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), relockTimeout)
	defer cancel()
	return errors.Join(err, t.save(ctx, func(stored *record) { stored.Holder = "" }))
}

// save stores the progress and any edits, and learns of new requests to redeliver.
func (t *turn) save(ctx context.Context, edits ...func(*record)) error {
	return t.change(ctx, t.id, func(stored *snapshot) error {
		if stored.Holder != t.name {
			return errLockLost
		}
		for _, edit := range edits {
			edit(&stored.record)
		}
		stored.Progress, t.Redeliver, t.Hurry = t.Progress, stored.Redeliver, stored.Hurry
		return nil
	})
}

// holding runs work, and renews the lock until it returns. work must not change the record.
func (t *turn) holding(ctx context.Context, work func(context.Context) error) error {
	working, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan error)
	go func() { done <- crash.Contain(func() error { return work(working) })() }()
	for {
		select {
		case err := <-done:
			return err
		case <-t.saves:
			if err := t.save(ctx); err != nil {
				stop()
				<-done
				return err
			}
		}
	}
}

// step does a little of each kind of work, so that none starves another.
func (t *turn) step(ctx context.Context) (busy bool, err error) {
	if t.Hurry {
		t.Progress.hurry()
		if err := t.save(ctx, func(stored *record) { stored.Hurry = false }); err != nil {
			return false, err
		}
	}
	if t.takesRedelivery() {
		if err := t.redeliver(ctx, t.Redeliver[0]); err != nil {
			return false, err
		}
	}
	next, due := t.Progress.due(t.feed.Now())
	if due {
		if err := t.retry(ctx, next); err != nil {
			return false, err
		}
	}
	if t.Progress.takesNew(t.feed.Now()) {
		busy, err = t.advance(ctx)
	}
	return busy || due || t.takesRedelivery(), err
}

// advance moves the cursor past one event, and reports whether there may be more.
func (t *turn) advance(ctx context.Context) (more bool, err error) {
	if len(t.page) == 0 {
		err := t.holding(ctx, func(ctx context.Context) (err error) {
			t.page, _, err = t.feed.Page(ctx, t.Progress.Cursor)
			return err
		})
		if errors.Is(err, refusal.StaleCursor) {
			t.logger.Warn("a webhook's position is of another log, so it goes back to the last event that the two share", "webhook", t.id)
			t.Progress.Cursor, t.Progress.Listed = t.feed.Rejoin(t.Progress.Cursor), ""
			return true, nil
		}
		if err != nil || len(t.page) == 0 {
			return false, err
		}
	}
	event := t.page[0]
	if event.Matches(t.Endpoint.filter()) {
		if err := t.attempt(ctx, &t.Progress.Firsts, delivery{EventID: event.ID, EventType: event.Type, After: t.Progress.Cursor}, event); err != nil {
			return false, err
		}
	}
	t.Progress.pass(event)
	t.page = t.page[1:]
	return true, nil
}

func (t *turn) retry(ctx context.Context, d delivery) error {
	var event *feed.Event
	err := t.holding(ctx, func(ctx context.Context) (err error) {
		// Another engine, whose view was ahead of this one, may have made the first attempt.
		if err = t.feed.View.Sync(ctx); err == nil {
			event, err = t.eventOf(ctx, d)
		}
		return err
	})
	if err != nil {
		return err
	}
	if event == nil {
		t.logger.Warn("an event that waited for a webhook is not in this log", "webhook", t.id, "event", d.EventID)
		t.Progress.forget(d.EventID)
		return nil
	}
	return t.attempt(ctx, &t.Progress.Retries, d, event)
}

// allowed reports whether the webhook's creator may have an event now.
func (t *turn) allowed(ctx context.Context, event *feed.Event) (bool, error) {
	owner, err := t.ownerOf(ctx, t.Endpoint)
	if err == nil && owner.ended {
		err = errEnded
	}
	if err != nil {
		return false, err
	}
	return t.feed.Shows(ctx, owner.reader, event)
}

// attempt sends an event once, if the webhook's creator may see it. If not, an ending waits until
// they may, and any other event is dropped, because it would be stale by then. An attempt that
// the engine itself interrupted is not counted.
func (t *turn) attempt(ctx context.Context, through *throttle, d delivery, event *feed.Event) error {
	switch allowed, err := t.allowed(ctx, event); {
	case err != nil:
		return err
	case !allowed && !feed.IsEnding(event.Type):
		t.Progress.forget(d.EventID)
		return nil
	case !allowed:
		t.Progress.postpone(d, t.feed.Now())
		return nil
	}
	var got result
	err := t.holding(ctx, func(ctx context.Context) error {
		if got = t.send(ctx, t.Endpoint, event); got.problem == "" {
			return nil
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	metrics.WebhookDelivery(got.problem == "")
	now := t.feed.Now()
	switch {
	case got.gone:
		t.logger.Warn("a webhook's endpoint answered 410, so it is sent nothing more until `engine webhook redeliver --all`", "webhook", t.id)
	case d.spent(got, now):
		d.Attempts++
		if err := t.giveUp(ctx, failure{d, now, got.problem}); err != nil {
			return err
		}
		t.logger.Warn("a delivery joined a webhook's failed list", "webhook", t.id, "event", d.EventID, "cause", got.problem)
	case got.problem != "" && got.problem != t.Progress.LastError:
		t.logger.Warn("a webhook's delivery failed; it will be tried again", "webhook", t.id, "event", d.EventID, "cause", got.problem)
	}
	t.Progress.note(through, d, got, now)
	return nil
}

// redeliver moves a batch of the failures under a key back among the retries.
// They are saved there before they are erased here, so a crash loses none.
func (t *turn) redeliver(ctx context.Context, key string) error {
	var failed []failure
	err := t.holding(ctx, func(ctx context.Context) (err error) {
		failed, err = list[failure](ctx, t.failures, key)
		return err
	})
	if err != nil {
		return err
	}
	t.failed = nil
	batch := failed[:min(len(failed), redeliveryBatch)]
	for _, f := range batch {
		t.Progress.revive(f.delivery)
	}
	if err := t.save(ctx); err != nil {
		return err
	}
	for _, f := range batch {
		if err := t.holding(ctx, func(ctx context.Context) error { return t.failures.Delete(ctx, failureKey(t.id, f.EventID)) }); err != nil {
			return err
		}
	}
	if len(batch) < len(failed) {
		return nil
	}
	return t.save(ctx, func(stored *record) {
		stored.Redeliver = slices.DeleteFunc(stored.Redeliver, func(asked string) bool { return asked == key })
	})
}
