package repository

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/cache"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/metrics"
	"github.com/assize/assize/internal/store"
)

// Process is a process and how far it has been read. The zero value has read
// nothing, and its aggregate is nil until a first commit is found.
type Process struct {
	*aggregate.Process
	At Position
	// Positions holds the position after each commit.
	Positions []Position
	// bytes estimates the memory that the process takes.
	bytes int
}

// Receipt returns the unsigned receipt of a completed assignment, or nil.
func (p *Process) Receipt(assignmentID string) *v1.Receipt {
	if p.Answer(assignmentID) == nil {
		return nil
	}
	at := p.Positions[p.AnswerCommit(assignmentID)-1]
	return audit.Receipt(p.Process, assignmentID, at.Head, at.Seq-1)
}

// catchUp applies a process's commits that p has not seen, and shows each to
// visit unless that is nil.
func (r *Repository) catchUp(ctx context.Context, id string, p *Process, visit Visitor) error {
	if !events.ProcessID.Fits(id) {
		return nil
	}
	return r.Read(ctx, events.Processes.Aggregate(id), &p.At, func(commit *ev.Commit, data []byte, at Position) error {
		process := p.Process
		if process == nil {
			plan, err := r.PlanOf(ctx, commit)
			if err != nil {
				return err
			}
			process = aggregate.New(plan)
		}
		if err := process.Apply(commit); err != nil {
			return err
		}
		p.Process, p.Positions, p.bytes = process, append(p.Positions, at), p.bytes+cache.CommitBytes(len(data))
		if visit == nil {
			return nil
		}
		return visit(commit, data, at)
	})
}

// Process reads a whole process as it is now, or refuses the id.
func (r *Repository) Process(ctx context.Context, id string, visit Visitor) (*Process, error) {
	p := new(Process)
	if err := r.catchUp(ctx, id, p, visit); err != nil {
		return nil, err
	}
	if p.Process == nil {
		return nil, refusal.Unknown("process", id)
	}
	return p, nil
}

// Snapshot is like Process, but reads through the cache and leaves a running process in it. Use it for a
// process that is about to be changed.
func (r *Repository) Snapshot(ctx context.Context, id string) (*Process, error) {
	defer r.changing.lock(id)()
	known, _ := r.processes.Take(id)
	if err := r.catchUp(ctx, id, &known, nil); err != nil {
		return nil, err
	}
	if known.Process == nil {
		return nil, refusal.Unknown("process", id)
	}
	r.keep(id, known)
	return &Process{known.Clone(), known.At, slices.Clip(known.Positions), known.bytes}, nil
}

// Refresh applies the commits that a process has had since it was read.
func (r *Repository) Refresh(ctx context.Context, p *Process) error {
	if p.Progress.Status != aggregate.Running {
		return nil
	}
	return r.catchUp(ctx, p.Progress.Id, p, nil)
}

// keep caches a process, if it is running.
func (r *Repository) keep(id string, known Process) {
	if known.Process != nil && known.Progress.Status == aggregate.Running {
		r.processes.Put(id, known, known.bytes)
	}
}

// LockSubject makes this engine's starts on one subject id take turns, so that each finds the one
// before it in the subject's history.
func (r *Repository) LockSubject(id string) (unlock func()) { return r.changing.lock("subject " + id) }

// AddAudited adds the audited process's reports to a bundle, if process is an audit that shows them. It reads only
// the fields of process that never change, so the caller needs no lock.
func (r *Repository) AddAudited(ctx context.Context, process *aggregate.Process, bundle *v1.Bundle) error {
	id := process.Started.Subject.AuditedProcessId
	if id == "" || process.Started.Subject.WithoutAuditedReports {
		return nil
	}
	audited, err := r.Process(ctx, id, nil)
	if err == nil {
		process.Plan.AddAudited(bundle, audited.Process)
	}
	return err
}

// A ProcessChange is one command on one process.
type ProcessChange struct {
	ProcessID string
	Actor     *ev.Actor
	// Plan is set only by a command that starts the process, which may not exist yet.
	Plan *aggregate.Plan
	// Decide judges the command. It may be called several times.
	Decide func(process *aggregate.Process, dir *directory.State, now time.Time) ([]*ev.Event, error)
	// Done is called after a success. commit is nil if the command was a repeat. Done must copy
	// whatever it keeps of the process. It may be nil.
	Done func(process *Process, commit *ev.Commit)
}

// ChangeProcess records whatever has fallen due in a process, and then the command.
func (r *Repository) ChangeProcess(ctx context.Context, c ProcessChange) error {
	if !events.ProcessID.Fits(c.ProcessID) {
		return refusal.Unknown("process", c.ProcessID)
	}
	defer r.changing.lock(c.ProcessID)()
	known, _ := r.processes.Take(c.ProcessID) // taken out, so that a panic leaves nothing half applied for the next command
	commit, err := r.write(ctx, r.processChange(ctx, c, &known))
	if err == nil && c.Done != nil {
		c.Done(&known, commit)
	}
	r.keep(c.ProcessID, known)
	return err
}

func (r *Repository) processChange(ctx context.Context, c ProcessChange, known *Process) change {
	var process *aggregate.Process
	return change{
		loaded: known.Process != nil || c.Plan != nil,
		load:   func() error { return r.catchUp(ctx, c.ProcessID, known, nil) },
		decide: func() (decision, error) {
			if process = known.Process; process == nil && c.Plan == nil {
				return decision{}, refusal.Unknown("process", c.ProcessID)
			} else if process == nil {
				process = aggregate.New(c.Plan)
			}
			commit := r.dueCommit(c.ProcessID, process)
			if len(commit.Events) > 0 {
				return decision{commit, known.At, true}, nil
			}
			commit.Actor = c.Actor
			return decision{commit, known.At, false}, r.Directory.Read(ctx, func(dir *directory.State) (err error) {
				commit.Events, err = c.Decide(process, dir, commit.Time.AsTime())
				return err
			})
		},
		apply: func(commit *ev.Commit, at Position) error {
			noteLateness(process, commit)
			if err := process.Apply(commit); err != nil {
				return err
			}
			*known = Process{process, at, append(known.Positions, at), known.bytes + cache.CommitBytes(proto.Size(commit))}
			return nil
		},
	}
}

// dueCommit returns the process's next commit, holding whatever has fallen due.
func (r *Repository) dueCommit(id string, process *aggregate.Process) *ev.Commit {
	now := process.Clock(r.now())
	return &ev.Commit{Aggregate: events.Processes.Aggregate(id), RulesVersion: process.Rules().Version, Time: timestamppb.New(now), Events: process.Advance(now)}
}

// RecordDue records what is due from the view's copy of a process, which spares
// reading it from the log. If the log has moved on, it records nothing, and the
// view shows the process again if anything is still due.
func (r *Repository) RecordDue(ctx context.Context, progress *v1.Process, at Position) error {
	plan, err := r.Plan(ctx, progress.ProtocolId)
	if err != nil {
		return err
	}
	process := &aggregate.Process{Plan: plan, Progress: progress}
	commit := r.dueCommit(progress.Id, process)
	if len(commit.Events) == 0 { // the clock went back
		return nil
	}
	switch _, err := r.append(ctx, at, commit); {
	case err == nil:
		noteLateness(process, commit)
	case !errors.Is(err, store.ErrConflict):
		return err
	}
	return nil
}

// noteLateness records, as a metric, how long after its due time a lapse or a deadline was
// committed. Call it before the commit is applied to the process.
func noteLateness(process *aggregate.Process, commit *ev.Commit) {
	if due, ok := aggregate.NextDue(process.Progress); ok && !due.After(commit.Time.AsTime()) {
		metrics.TimerFired(commit.Time.AsTime().Sub(due))
	}
}
