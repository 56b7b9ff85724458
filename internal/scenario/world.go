package scenario

import (
	"fmt"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/history"
	"github.com/assize/assize/internal/events"
)

// campaign is the name of the campaign that every scenario has.
const campaign = "campaign"

// A world is a scenario's current process, the processes that were retried before it, a clock, and
// the members of each group. Everyone has the reviewer role.
type world struct {
	process *aggregate.Process
	now     time.Time
	belongs map[membership]bool
	// earlier holds the processes that were retried, oldest first.
	earlier []*aggregate.Process
	// commits and claims count those of all the processes.
	commits uint64
	claims  int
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
	w.commits++
	return w.process.Apply(&ev.Commit{
		Aggregate: events.Processes.Aggregate(fmt.Sprint("process ", len(w.earlier)+1)), Version: w.commits,
		RulesVersion: w.process.Rules().Version, Time: timestamppb.New(w.now), Events: decided,
	})
}

func (w *world) wait(duration time.Duration) error {
	w.now = w.now.Add(duration)
	return w.apply(w.process.Advance(w.now))
}

// do carries out a command, and then carries any answer for which it reserved a seat.
func (w *world) do(command aggregate.Command) error {
	decided, err := w.process.Decide(command, w.now)
	if err == nil {
		err = w.apply(decided)
	}
	if err != nil {
		return err
	}
	next := aggregate.NextToCarry(w.process.Progress)
	for _, source := range w.earlier {
		if source.Progress.Id == next.GetCarriedFromProcessId() {
			carry, err := source.CarryOf(next.Id, events.Head{}) // a scenario stores no commits
			if err != nil {
				return err
			}
			return w.do(carry)
		}
	}
	return nil
}

func (w *world) nextID() string {
	w.claims++
	return "assignment " + strconv.Itoa(w.claims)
}

func (w *world) claimSeat(nodeID, person string) error {
	return w.do(aggregate.Claim{NodeID: nodeID, UserID: person, AssignmentID: w.nextID(), Facts: w.process.Facts(w, nodeID, person)})
}

func (w *world) answerSeat(nodeID, person string, answer *ev.Answer) error {
	return w.do(aggregate.Respond{
		AssignmentID: w.process.Latest(nodeID, person).GetId(), UserID: person, Answer: answer, Facts: w.process.Facts(w, nodeID, person),
	})
}

// prepared adds to a start what the catalog and the directory would. Each of its protocol's skills exists.
func (w *world) prepared(plan *aggregate.Plan, start aggregate.Start) aggregate.Start {
	start.Skills = plan.ResolveSkills(func(id string) *ev.Skill { return &ev.Skill{SkillVersionId: id, Name: id} })
	start.Consult(plan, w)
	return start
}

// retry replaces the world's process with its successor. If that is refused, nothing changes.
func (w *world) retry(plan *aggregate.Plan, retry *ev.Retry) error {
	start, err := plan.RetryOf(w.process, retry)
	if err != nil {
		return err
	}
	var before history.History
	for _, process := range append(w.earlier, w.process) {
		before = append(before, aggregate.EntryOf(process.Progress, nil))
	}
	start = w.prepared(plan, start)
	start.Follow(before)
	decided, err := aggregate.New(plan).Decide(start, w.now)
	if err == nil {
		err = w.process.CheckChange(decided)
	}
	if err == nil && w.process.Progress.Status == aggregate.Running {
		err = w.do(aggregate.Cancel{Reason: retry.Reason, Retry: retry})
	}
	if err != nil {
		return err
	}
	w.earlier, w.process = append(w.earlier, w.process), aggregate.New(plan)
	return w.do(start)
}
