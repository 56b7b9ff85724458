package webhook

import (
	"bytes"
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"
)

// versionInterval is how soon a change through another engine is noticed. Asking for the bucket's
// version is all that idle webhooks cost, however many there are.
const versionInterval = time.Second

// A signal wakes one goroutine. Signals that it has not yet taken count as one.
type signal chan struct{}

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// A roster runs one deliverer for each webhook, and tells it when its record changes.
type roster struct {
	*Service
	members map[string]*member
	workers sync.WaitGroup
	// listed is set if members reflects the bucket at version.
	listed  bool
	version uint64
}

type member struct {
	// stored is the webhook's record at the last listing, or nil if it was missing.
	stored  []byte
	changed signal
	ended   atomic.Bool
}

// Run delivers to every webhook, each on its own, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	defer s.transport.CloseIdleConnections()
	s.scrubDeleted(ctx)
	r := &roster{Service: s, members: map[string]*member{}}
	defer r.workers.Wait()
	for ticks := time.Tick(versionInterval); ctx.Err() == nil; {
		if err := r.update(ctx); err != nil && ctx.Err() == nil {
			s.logger.Warn("could not list the webhooks; it will be tried again", "cause", err)
			sleep(ctx, lockTimeout)
		}
		select {
		case <-ctx.Done():
		case <-ticks:
		case <-s.edited:
		}
	}
}

// update lists the webhooks, unless nothing has changed since the last listing.
func (r *roster) update(ctx context.Context) error {
	for id, m := range r.members {
		if m.ended.Load() {
			delete(r.members, id)
			r.listed = r.listed && m.stored == nil
		}
	}
	version, err := r.records.Version(ctx)
	if err != nil || (r.listed && version == r.version) {
		return err
	}
	records := map[string][]byte{}
	err = r.records.Each(ctx, "", func(id string, stored []byte) error {
		records[id] = stored
		return nil
	})
	if err != nil {
		return err
	}
	r.listed, r.version = true, version
	for id, m := range r.members {
		if !bytes.Equal(m.stored, records[id]) {
			m.stored = records[id]
			m.changed.send()
		}
	}
	for id, stored := range records {
		if r.members[id] == nil {
			m := &member{stored: stored, changed: make(signal, 1)}
			r.members[id] = m
			r.workers.Go(func() {
				defer m.ended.Store(true)
				(&deliverer{Service: r.Service, id: id, name: rand.Text(), changed: m.changed}).run(ctx)
			})
		}
	}
	return nil
}
