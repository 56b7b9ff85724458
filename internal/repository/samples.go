package repository

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/sample"
	"github.com/assize/assize/internal/events"
)

// Sample reads an audit sample as it is now. The state is empty if there is no such sample.
func (r *Repository) Sample(ctx context.Context, id string) (state *sample.State, at Position, err error) {
	state = new(sample.State)
	err = r.Read(ctx, events.Samples.Aggregate(id), &at, func(commit *ev.Commit, _ []byte, _ Position) error { return state.Apply(commit) })
	return state, at, err
}

// ChangeSample commits the events that decide returns for a sample.
func (r *Repository) ChangeSample(ctx context.Context, id string, actor *ev.Actor, decide func(*sample.State) []*ev.Event) error {
	var state *sample.State
	var at Position
	_, err := r.write(ctx, change{
		load: func() (err error) {
			state, at, err = r.Sample(ctx, id)
			return err
		},
		decide: func() (decision, error) {
			return decision{at: at, commit: &ev.Commit{Aggregate: events.Samples.Aggregate(id), Time: timestamppb.New(r.now()), Actor: actor, Events: decide(state)}}, nil
		},
	})
	return err
}
