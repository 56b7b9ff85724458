package scenario

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
)

// campaign is the name of the campaign that every scenario has.
const campaign = "campaign"

// A world is one process, its clock, and who belongs to what. Everyone has the reviewer role.
type world struct {
	process *aggregate.Process
	now     time.Time
	belongs map[membership]bool
}

type membership struct{ group, person string }

func newWorld(plan *aggregate.Plan) *world {
	return &world{process: aggregate.New(plan), now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), belongs: map[membership]bool{}}
}

// IsMember and the methods beside it let the world stand in for the directory.
func (w *world) IsMember(group, person string) bool { return w.belongs[membership{group, person}] }

func (w *world) OrganizationsOf(person string) (ids []string) {
	for member, belongs := range w.belongs {
		if belongs && member.person == person && member.group != campaign {
			ids = append(ids, member.group)
		}
	}
	return ids
}

func (w *world) IsReviewer(string) bool { return true }

func (w *world) Position() uint64 { return 0 }

func (w *world) apply(decided []*ev.Event) error {
	if len(decided) == 0 {
		return nil
	}
	return w.process.Apply(&ev.Commit{
		Aggregate: events.Processes.Aggregate("scenario"), RulesVersion: w.process.Rules().Version, Time: timestamppb.New(w.now), Events: decided,
	})
}

func (w *world) wait(duration time.Duration) error {
	w.now = w.now.Add(duration)
	return w.apply(w.process.Advance(w.now))
}

func (w *world) do(command aggregate.Command) error {
	decided, err := w.process.Decide(command, w.now)
	if err != nil {
		return err
	}
	return w.apply(decided)
}
