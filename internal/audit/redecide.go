// Package audit proves decisions. It decides every commit of a process again,
// with the aggregate that the engine runs, and compares. It is pure, so it
// needs no server.
package audit

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
)

// Difference is a commit that does not follow from the rules and the commits before it.
type Difference struct {
	Aggregate string
	Commit    uint64
	Why       error
}

func (d *Difference) Error() string {
	return fmt.Sprintf("commit %d of %s: %v", d.Commit, d.Aggregate, d.Why)
}

// Finding returns the difference as the API reports it.
func (d *Difference) Finding() *v1.Finding {
	return &v1.Finding{Aggregate: d.Aggregate, Commit: d.Commit, Message: d.Why.Error()}
}

// Redecide checks that a commit is exactly what the rules give for its command
// at its time, and applies it. It fails with a *Difference.
func Redecide(process *aggregate.Process, commit *ev.Commit) error {
	expected, err := decideAgain(process, commit)
	if err == nil {
		err = compare(expected, commit.Events)
	}
	if err == nil {
		err = process.Apply(commit)
	}
	if err != nil {
		return &Difference{commit.Aggregate, commit.Version, err}
	}
	return nil
}

func decideAgain(process *aggregate.Process, commit *ev.Commit) ([]*ev.Event, error) {
	at := commit.Time.AsTime()
	if !process.Clock(at).Equal(at) {
		return nil, errors.New("its time is before that of the commit that it follows")
	}
	if process.Progress == nil {
		// Each format so far starts processes under the rules of its own number.
		if process.StartsUnder = commit.RulesVersion; commit.RulesVersion != commit.FormatVersion {
			return nil, fmt.Errorf("it starts under rules version %d, and an engine of version %d does not", commit.RulesVersion, commit.FormatVersion)
		}
	}
	command, due := aggregate.CommandOf(commit), process.Advance(at)
	switch {
	case command == nil && commit.Actor != nil:
		return nil, errors.New("it names an actor and records no command")
	case commit.Actor != nil && access.ProcessAuthority(commit.Events[0], false).Engine:
		return nil, errors.New("it names an actor for what only the engine does, such as filling a hosted seat")
	case command == nil:
		return due, nil
	case !askedByActor(command, commit.Actor):
		return nil, errors.New("its retry names another user than its actor")
	case len(due) > 0:
		return nil, fmt.Errorf("a %s event had fallen due, and was not recorded before it", events.Kind(due[0]))
	}
	if start, ok := command.(aggregate.Start); ok {
		id := start.ProcessID(process.Plan.ID)
		if commit.Aggregate != events.Processes.Aggregate(id) {
			return nil, fmt.Errorf("its key and subject belong to process %s", id)
		}
	}
	decided, err := process.Decide(command, at)
	if err != nil {
		return nil, fmt.Errorf("the rules refuse its command: %w", err)
	}
	return decided, nil
}

// askedByActor checks who a command's retry names. Only a successor's start may have no actor,
// because the engine starts one for a process that a retry has cancelled.
func askedByActor(command aggregate.Command, actor *ev.Actor) bool {
	switch c := command.(type) {
	case aggregate.Start:
		return c.Retry == nil || actor == nil || c.Retry.UserId == actor.UserId
	case aggregate.Cancel:
		return c.Retry == nil || (actor != nil && c.Retry.UserId == actor.UserId)
	}
	return true
}

func compare(expected, recorded []*ev.Event) error {
	for i := range max(len(expected), len(recorded)) {
		switch {
		case i >= len(expected):
			return fmt.Errorf("event %d is %s, where the rules give none", i+1, printEvent(recorded[i]))
		case i >= len(recorded):
			return fmt.Errorf("event %d is missing: the rules give %s", i+1, printEvent(expected[i]))
		case !proto.Equal(expected[i], recorded[i]):
			return fmt.Errorf("event %d is %s, where the rules give %s", i+1, printEvent(recorded[i]), printEvent(expected[i]))
		}
	}
	return nil
}

func printEvent(event *ev.Event) string { return fmt.Sprintf("{%.400v}", event.String()) }
