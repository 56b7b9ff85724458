package aggregate

import (
	"slices"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
)

// ReviewersUnavailable is why a process is inconclusive when a node reaches its deadline.
const ReviewersUnavailable = "reviewers_unavailable"

// NextDue returns when the next hold or deadline ends, if any will.
func NextDue(progress *v1.Process) (due time.Time, ok bool) {
	node := firstDeadline(progress)
	if node == nil {
		return time.Time{}, false
	}
	due = node.Deadline.AsTime()
	for _, assignment := range progress.Assignments {
		if assignment.Status == Held && assignment.HoldUntil.AsTime().Before(due) {
			due = assignment.HoldUntil.AsTime()
		}
	}
	return due, true
}

// firstDeadline returns the open node whose deadline is nearest, or nil.
func firstDeadline(progress *v1.Process) (first *v1.Node) {
	for _, node := range progress.GetNodes() {
		if node.Status == NodeOpen && (first == nil || node.Deadline.AsTime().Before(first.Deadline.AsTime())) {
			first = node
		}
	}
	return first
}

// Advance returns the events that fell due up to and including now: lapsed holds in time order,
// and then the deadline if it was reached. No hold lapses after the deadline. These events are
// committed on their own, before any command is judged. Advance reads only Plan and Progress.
func (p *Process) Advance(now time.Time) []*ev.Event {
	if due, ok := NextDue(p.Progress); !ok || due.After(now) {
		return nil
	}
	expiring := firstDeadline(p.Progress)
	deadline := expiring.Deadline.AsTime()
	var lapsing []*v1.Assignment
	for _, assignment := range p.Progress.Assignments {
		if until := assignment.HoldUntil.AsTime(); assignment.Status == Held && !until.After(now) && !until.After(deadline) {
			lapsing = append(lapsing, assignment)
		}
	}
	slices.SortStableFunc(lapsing, func(a, b *v1.Assignment) int { return a.HoldUntil.AsTime().Compare(b.HoldUntil.AsTime()) })

	t := p.turn(now)
	for _, assignment := range lapsing {
		t.emit(&ev.ClaimLapsed{AssignmentId: assignment.Id, DueAt: assignment.HoldUntil})
		if assignment.HoldUntil.AsTime().Before(deadline) {
			t.emit(&ev.SeatOpened{NodeId: assignment.NodeId, Seat: assignment.Seat})
		}
	}
	if !deadline.After(now) {
		t.emit(&ev.DeadlineReached{NodeId: expiring.Id, DueAt: expiring.Deadline})
		t.abort(lapsing, &ev.ProcessEnded{Status: Inconclusive, Outcome: ev.Outcome_OUTCOME_UNRESOLVED, Reason: ReviewersUnavailable})
	}
	return t.events
}
