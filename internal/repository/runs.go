package repository

import (
	"context"
	"errors"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
)

// Run is a verification run and how far it has been read.
type Run struct {
	*run.Run
	At Position
}

// Run reads a whole run as it is now, or refuses the id. It shows each commit
// to visit unless that is nil.
func (r *Repository) Run(ctx context.Context, id string, visit Visitor) (*Run, error) {
	if !events.RunID.Fits(id) {
		return nil, refusal.Unknown("run", id)
	}
	read := new(Run)
	err := r.Read(ctx, events.Runs.Aggregate(id), &read.At, func(commit *ev.Commit, data []byte, at Position) error {
		if read.Run == nil {
			contractID := commit.Events[0].GetRunStarted().GetContractId()
			contract, err := r.Contract(ctx, contractID)
			if err != nil {
				return err
			}
			read.Run = run.New(id, contractID, contract)
		}
		if err := read.Apply(commit); err != nil || visit == nil {
			return err
		}
		return visit(commit, data, at)
	})
	if err == nil && read.Run == nil {
		err = refusal.Unknown("run", id)
	}
	return read, err
}

// ChangeRun commits the events that decide returns for a run, and reports whether there were any.
// To start a run, pass unstarted, which is used if the run does not exist yet.
func (r *Repository) ChangeRun(ctx context.Context, id string, unstarted *run.Run, actor *ev.Actor, decide func(*run.Run) ([]*ev.Event, error)) (bool, error) {
	var read *Run
	commit, err := r.write(ctx, change{
		load: func() (err error) {
			if read, err = r.Run(ctx, id, nil); errors.Is(err, refusal.NotFound) && unstarted != nil {
				read, err = &Run{Run: unstarted}, nil
			}
			return err
		},
		decide: func() (decision, error) {
			decided, err := decide(read.Run)
			return decision{at: read.At, commit: &ev.Commit{
				Aggregate: events.Runs.Aggregate(id), Time: timestamppb.New(read.Clock(r.now())), Actor: actor, Events: decided,
			}}, err
		},
	})
	return commit != nil, err
}
