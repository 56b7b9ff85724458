package command

import (
	"context"
	"errors"
	"sync"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/projection/fold"
	"github.com/assize/assize/internal/store"
)

// cachedProcess may be behind the log. That is safe for a write, which names
// the sequence that it expects; anything else is first confirmed.
type cachedProcess struct {
	sync.Mutex
	fold.Process
}

// An execution is one command on one process.
type execution struct {
	processID string
	actor     *ev.Actor
	// plan is set by a start, for a process that may not exist.
	plan *aggregate.Plan
	// decide judges the command. It may be called several times.
	decide func(process *aggregate.Process, dir *directory.State, now time.Time) ([]*ev.Event, error)
	// done sees the process after a success, with the commit unless it was a
	// repeat. It must copy what it keeps. It may be nil.
	done func(process *aggregate.Process, commit *ev.Commit)
}

// execute records whatever has fallen due in a process, and then the command.
func (s *Service) execute(ctx context.Context, e execution) error {
	cached, ok := s.processes.Get(e.processID)
	if !ok {
		if !events.ProcessID.Fits(e.processID) {
			return refusal.Unknown("process", e.processID)
		}
		cached = new(cachedProcess)
		if earlier, raced, _ := s.processes.PeekOrAdd(e.processID, cached); raced {
			cached = earlier
		}
	}
	cached.Lock()
	defer cached.Unlock()
	known := cached.Process
	cached.Process = fold.Process{} // so that a panic leaves nothing half applied for the next command
	err := s.attempt(ctx, e, &known)
	cached.Process = known
	if process := known.Process; process == nil || process.Progress.Status != aggregate.Running {
		s.processes.Remove(e.processID)
	}
	return err
}

func (s *Service) attempt(ctx context.Context, e execution, known *fold.Process) error {
	confirmed, behind := false, known.Process == nil && e.plan == nil
	for range maxAttempts {
		if behind {
			if err := s.reader.CatchUp(ctx, e.processID, known, nil); err != nil {
				return err
			}
			confirmed, behind = true, false
		}
		process := known.Process
		if process == nil {
			if e.plan == nil {
				return refusal.Unknown("process", e.processID)
			}
			process = aggregate.New(e.plan)
		}
		now := process.Clock(s.now())
		decided, actor := process.Advance(now), (*ev.Actor)(nil)
		due := len(decided) > 0
		if !due {
			actor = e.actor
			err := s.reader.Directory.Read(ctx, func(dir *directory.State) (err error) {
				decided, err = e.decide(process, dir, now)
				return err
			})
			switch {
			case err == nil && len(decided) > 0:
			case !confirmed:
				behind = true
				continue
			case err != nil:
				return err
			default:
				e.finish(process, nil)
				return nil
			}
		}
		commit, at, err := s.commit(ctx, events.Processes.Aggregate(e.processID), known.At, actor, now, decided)
		if errors.Is(err, store.ErrConflict) {
			behind = true
			continue
		}
		if err == nil {
			if due {
				noteLateness(process, now)
			}
			err = process.Apply(commit)
		}
		if err != nil {
			return err
		}
		known.Process, known.At, confirmed = process, at, true
		if !due {
			e.finish(process, commit)
			return nil
		}
	}
	return errContended()
}

func (e execution) finish(process *aggregate.Process, commit *ev.Commit) {
	if e.done != nil {
		e.done(process, commit)
	}
}

// just is the decide function of a command that needs no facts.
func just(command aggregate.Command) func(*aggregate.Process, *directory.State, time.Time) ([]*ev.Event, error) {
	return func(process *aggregate.Process, _ *directory.State, now time.Time) ([]*ev.Event, error) {
		return process.Decide(command, now)
	}
}
