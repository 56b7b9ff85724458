// Package command is the write side. Each use case authorizes its caller, loads
// an aggregate, lets it decide, and appends one commit. It also runs the loop
// that records what falls due.
package command

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/metrics"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/projection/fold"
	"github.com/assize/assize/internal/query"
	"github.com/assize/assize/internal/store"
)

const (
	// DefaultMaxClaims is how many seats one reviewer may hold at once.
	DefaultMaxClaims = 25
	// maxAttempts bounds how often a command is decided again after other writers came first.
	maxAttempts     = 64
	cachedProcesses = 16384
)

// Service carries out commands for the caller in each context.
type Service struct {
	queries  *query.Service
	reader   *fold.Reader
	view     *projection.View
	identity *identity.Service
	now      func() time.Time
	logger   *slog.Logger

	processes *lru.Cache[string, *cachedProcess]
	holds     holds
	// writing lets this engine's writes to the directory and the catalog take turns.
	writing sync.Mutex
	// written is a sequence at or above every append that this engine has acknowledged.
	written atomic.Uint64
}

// Options are the write side's settings.
type Options struct {
	MaxClaims int
	Logger    *slog.Logger
}

// New returns the write side of the log that queries reads.
func New(queries *query.Service, options Options) *Service {
	processes, _ := lru.New[string, *cachedProcess](cachedProcesses) // fails only for a size below 1
	return &Service{
		queries: queries, reader: queries.Reader, view: queries.View, identity: queries.Identity,
		now: queries.Now, logger: options.Logger, processes: processes,
		holds: holds{limit: options.MaxClaims, byUser: map[string]*holdCount{}},
	}
}

// commit appends events to an aggregate that must still end at the position,
// and returns the commit and the position after it.
func (s *Service) commit(ctx context.Context, name string, at fold.Position, actor *ev.Actor, now time.Time, decided []*ev.Event) (*ev.Commit, fold.Position, error) {
	commit := &ev.Commit{Aggregate: name, Salt: make([]byte, events.SaltBytes), Time: timestamppb.New(now), Actor: actor, Events: decided}
	_, _ = rand.Read(commit.Salt) // never fails
	data, head, err := at.Seal(commit)
	if err != nil {
		return nil, at, err
	}
	seq, err := s.reader.Log.Append(ctx, name, at.Seq, data)
	if errors.Is(err, store.ErrConflict) {
		metrics.Conflict()
	}
	if err != nil {
		return nil, at, err
	}
	for written := s.written.Load(); written < seq && !s.written.CompareAndSwap(written, seq); {
		written = s.written.Load()
	}
	return commit, fold.Position{Head: head, Seq: seq}, nil
}

// change commits what decide makes of the directory or the catalog as it is
// now. On return, this engine's reads include the change.
func change[S fold.State](ctx context.Context, s *Service, live *fold.Live[S], actor *ev.Actor, decide func(S) ([]*ev.Event, error)) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	for range maxAttempts {
		var decided []*ev.Event
		var at fold.Position
		err := live.Current(ctx, func(state S, position fold.Position) (err error) {
			at = position
			decided, err = decide(state)
			return err
		})
		if err != nil || len(decided) == 0 {
			return err
		}
		if _, _, err = s.commit(ctx, live.Name(), at, actor, s.now(), decided); !errors.Is(err, store.ErrConflict) {
			return errors.Join(err, live.Refresh(ctx))
		}
	}
	return errContended()
}

func errContended() error {
	return refusal.Unavailable.New("other writers kept coming first, and nothing was recorded; try again")
}
