package repository

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/store"
)

// maxAge is how long a Live may serve reads after it was last confirmed against the log. It bounds
// how long a revocation through another engine can go unseen. It is measured in real time, not on
// the engine's clock.
const maxAge = 500 * time.Millisecond

// State is an aggregate of which there is only one.
type State interface {
	Apply(commit *ev.Commit) error
}

// Live keeps the directory or the catalog in memory. A read never sees a state more than maxAge
// out of date, and fails if the log cannot confirm that.
type Live[S State] struct {
	repository *Repository
	name       string
	// writing makes this engine's writes take turns, so that they do not conflict with each other.
	writing sync.Mutex

	mu    sync.RWMutex // guards state and at
	state S
	at    Position

	// confirmed is when the last successful load began, or nil.
	confirmed atomic.Pointer[time.Time]
	// noticed is the sequence of this aggregate's latest commit that the view has read.
	noticed atomic.Uint64

	loading  sync.Mutex // one load at a time; guards the fields below
	failure  error
	failedAt time.Time
}

// Read calls read with the state, which read must not keep or change. If read fails, it is called
// once more with a state that includes every write so far, so that something just created through
// another engine is not refused as unknown.
func (l *Live[S]) Read(ctx context.Context, read func(S) error) error {
	began := time.Now()
	if err := l.confirm(ctx, began.Add(-maxAge)); err != nil {
		return err
	}
	if !l.behind() && l.show(read) == nil {
		return nil
	}
	return l.Current(ctx, read)
}

// Current calls read with a state that includes every write so far.
func (l *Live[S]) Current(ctx context.Context, read func(S) error) error {
	if err := l.Refresh(ctx); err != nil {
		return err
	}
	return l.show(read)
}

// Change commits the events that decide returns for the current state. On return, this engine's
// reads include the change.
func (l *Live[S]) Change(ctx context.Context, actor *ev.Actor, decide func(S) ([]*ev.Event, error)) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	commit, err := l.repository.write(ctx, change{
		load: func() error { return l.Refresh(ctx) },
		decide: func() (decided decision, err error) {
			err = l.show(func(state S) error {
				list, err := decide(state)
				decided = decision{at: l.at, commit: &ev.Commit{Aggregate: l.name, Time: timestamppb.New(l.repository.now()), Actor: actor, Events: list}}
				return err
			})
			return decided, err
		},
	})
	if commit != nil || errors.Is(err, store.ErrUnknownOutcome) {
		return errors.Join(err, l.Refresh(ctx))
	}
	return err
}

// Refresh makes every later read include every write so far.
func (l *Live[S]) Refresh(ctx context.Context) error {
	err := l.confirm(ctx, time.Now())
	if err != nil {
		l.confirmed.Store(nil)
	}
	return err
}

// Notice makes later reads include an entry, if it is this aggregate's. The view
// calls it, so a query that has waited for the view finds no older state here.
func (l *Live[S]) Notice(entry store.Entry) {
	if entry.Aggregate == l.name {
		l.noticed.Store(entry.Seq)
	}
}

// Seq returns the log's sequence of the last commit that any read so far has included.
func (l *Live[S]) Seq() uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.at.Seq
}

func (l *Live[S]) behind() bool { return l.Seq() < l.noticed.Load() }

func (l *Live[S]) show(read func(S) error) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return read(l.state)
}

func (l *Live[S]) confirmedAfter(since time.Time) bool {
	confirmed := l.confirmed.Load()
	return confirmed != nil && confirmed.After(since)
}

// confirm returns once a load that began after since has been applied. Callers
// who wait behind a load share its result.
func (l *Live[S]) confirm(ctx context.Context, since time.Time) error {
	if l.confirmedAfter(since) {
		return nil
	}
	arrived := time.Now()
	l.loading.Lock()
	defer l.loading.Unlock()
	if l.confirmedAfter(since) {
		return nil
	}
	if l.failedAt.After(arrived) {
		return l.failure
	}
	began := time.Now()
	entries, err := l.repository.Log.Load(context.WithoutCancel(ctx), l.name, l.at.Seq)
	if err == nil && len(entries) > 0 {
		l.mu.Lock()
		err = l.at.advance(entries, func(commit *ev.Commit, _ []byte, _ Position) error { return l.state.Apply(commit) })
		l.mu.Unlock()
	}
	if err != nil {
		l.failure, l.failedAt = err, time.Now()
		return err
	}
	l.confirmed.Store(&began)
	return nil
}

// Get returns what get finds under an id in a state that includes every write so
// far. get must return a copy.
func Get[S State, T any](ctx context.Context, live *Live[S], get func(S, string) (T, error), id string) (found T, err error) {
	err = live.Current(ctx, func(state S) error {
		found, err = get(state, id)
		return err
	})
	return found, err
}
