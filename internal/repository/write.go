package repository

import (
	"context"
	"crypto/rand"
	"errors"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/metrics"
	"github.com/assize/assize/internal/store"
)

// MaxAttempts bounds how often a command is decided again after other writers came first.
const MaxAttempts = 64

// ErrContended refuses a command that ran out of attempts.
func ErrContended() error {
	return refusal.Unavailable.New("other writers kept coming first, and nothing was recorded; try again")
}

// A change is one command on one aggregate, in the steps that write needs.
type change struct {
	// loaded is set if there is a copy of the aggregate to try first. It may be behind the log.
	loaded bool
	// load brings the copy up to date with the log.
	load func() error
	// decide judges the command on the copy. It may be called several times.
	decide func() (decision, error)
	// apply is called with each commit that the log has accepted. It may be nil.
	apply func(commit *ev.Commit, at Position) error
}

// A decision is a commit to append, and the position at which the aggregate must still end. A
// commit with no events means that the command is a repeat.
type decision struct {
	commit *ev.Commit
	at     Position
	// due marks a commit that holds only lapses and deadlines. The command is judged after that commit is
	// appended.
	due bool
}

// write carries out a change, and returns its commit, or nil for a repeat.
//
// Deciding on a stale copy is safe when it leads to an append, because the log rejects an append
// that expects the wrong sequence. A refusal or a repeat has no such check, so it is returned only
// once the copy is known to be current.
func (r *Repository) write(ctx context.Context, c change) (*ev.Commit, error) {
	current, behind := false, !c.loaded
	for range MaxAttempts {
		if behind {
			if err := c.load(); err != nil {
				return nil, err
			}
			current = true
		}
		decided, err := c.decide()
		if err != nil || len(decided.commit.Events) == 0 {
			if behind = !current; behind {
				continue
			}
			return nil, err
		}
		at, err := r.append(ctx, decided.at, decided.commit)
		if behind = errors.Is(err, store.ErrConflict); behind {
			continue
		}
		if err == nil && c.apply != nil {
			err = c.apply(decided.commit, at)
		}
		if err != nil {
			return nil, err
		}
		if current = true; !decided.due {
			return decided.commit, nil
		}
	}
	return nil, ErrContended()
}

// append salts a commit and adds it to an aggregate that must still end at the
// position. It returns the position after it.
func (r *Repository) append(ctx context.Context, at Position, commit *ev.Commit) (Position, error) {
	commit.Salt = make([]byte, events.SaltBytes)
	_, _ = rand.Read(commit.Salt) // never fails
	data, head, err := at.Seal(commit)
	if err != nil {
		return at, err
	}
	seq, err := r.Log.Append(ctx, commit.Aggregate, at.Seq, data)
	if errors.Is(err, store.ErrConflict) {
		metrics.Conflict()
	}
	if err != nil {
		return at, err
	}
	for written := r.written.Load(); written < seq && !r.written.CompareAndSwap(written, seq); {
		written = r.written.Load()
	}
	return Position{head, seq}, nil
}

// Written returns a sequence at or above every append that this repository has made.
func (r *Repository) Written() uint64 { return r.written.Load() }
