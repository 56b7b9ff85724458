package command

import (
	"context"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/repository"
)

// A Lease is this engine's assignment to a hosted seat. The engine issues its commands itself, so
// they have no caller and no door offers them.
type Lease struct {
	// Assignment is as it stood when the seat was leased.
	Assignment *v1.Assignment

	service *Service
	process *aggregate.Process
	bundle  *v1.Bundle
}

// LeaseSeat takes the next seat of a hosted node. withoutEffort names the models that take no effort.
func (s *Service) LeaseSeat(ctx context.Context, processID, nodeID string, withoutEffort []string) (*Lease, error) {
	id, lease := identity.NewID(events.AssignmentID, s.Now()), &Lease{service: s}
	err := s.Repository.ChangeProcess(ctx, repository.ProcessChange{
		ProcessID: processID, Decide: just(aggregate.Lease{NodeID: nodeID, AssignmentID: id, WithoutEffort: withoutEffort}),
		Done: func(process *repository.Process, _ *ev.Commit) {
			lease.Assignment, lease.process, lease.bundle = aggregate.Detach(processID, process.Assignment(id)), process.Process, process.Bundle(id)
		},
	})
	if err != nil {
		return nil, err
	}
	return lease, nil
}

// Bundle returns what a person would get for the seat. Call it once.
func (l *Lease) Bundle(ctx context.Context) (*v1.Bundle, error) {
	return l.bundle, l.service.Identity.CompleteBundle(ctx, l.process, l.bundle)
}

// Renew holds the seat for another term.
func (l *Lease) Renew(ctx context.Context) error {
	return l.service.Repository.ChangeProcess(ctx, repository.ProcessChange{ProcessID: l.Assignment.ProcessId, Decide: just(aggregate.Renew{AssignmentID: l.Assignment.Id})})
}

// Reply records a model's whole reply, as an answer or as invalid, and reports whether it was an answer.
func (l *Lease) Reply(ctx context.Context, text string, usage *ev.Usage) (answered bool, err error) {
	err = l.service.Repository.ChangeProcess(ctx, repository.ProcessChange{
		ProcessID: l.Assignment.ProcessId,
		Decide: func(process *aggregate.Process, _ *directory.State, now time.Time) ([]*ev.Event, error) {
			return process.Decide(process.Judge(l.Assignment.Id, text, usage), now)
		},
		Done: func(process *repository.Process, _ *ev.Commit) { answered = process.Answer(l.Assignment.Id) != nil },
	})
	return answered, err
}

// Fail records why the model gave no complete reply.
func (l *Lease) Fail(ctx context.Context, failure *ev.Failure, usage *ev.Usage) error {
	return l.service.Repository.ChangeProcess(ctx, repository.ProcessChange{
		ProcessID: l.Assignment.ProcessId, Decide: just(aggregate.Fail{AssignmentID: l.Assignment.Id, Failure: failure, Usage: usage}),
	})
}
