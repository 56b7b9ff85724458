package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

// UntilEvent returns the commits up to an event, counted from 1. The last may be part of a commit.
func UntilEvent(commits []*ev.Commit, event int) ([]*ev.Commit, error) {
	left := event
	for i, commit := range commits {
		if left <= len(commit.Events) {
			part := proto.CloneOf(commit)
			part.Events = part.Events[:left]
			return append(slices.Clone(commits[:i]), part), nil
		}
		left -= len(commit.Events)
	}
	return nil, refusal.InvalidRequest.New("until_event is %d, and the process has %s", event, quote.Count(event-left, "event"))
}

// UntilTime returns the commits up to an instant. A lapse or a deadline, and
// what follows from it, counts from when it was due, however late it was recorded.
func UntilTime(commits []*ev.Commit, until time.Time) ([]*ev.Commit, error) {
	if started := commits[0].Time.AsTime(); until.Before(started) {
		return nil, refusal.InvalidRequest.New("until_time is before the process started, at %s", started.Format(time.RFC3339Nano))
	}
	count := 0
	for _, commit := range commits {
		at := commit.Time
		for _, event := range commit.Events {
			at = cmp.Or(event.GetClaimLapsed().GetDueAt(), event.GetDeadlineReached().GetDueAt(), at)
			if at.AsTime().After(until) {
				return UntilEvent(commits, count)
			}
			count++
		}
	}
	return commits, nil
}

// Why explains how the process reached its current state: the answers, the reducers that read
// them, the branches taken, and what it still waits for.
func (n Narrator) Why(commits []*ev.Commit) []string {
	why := n.Before()
	for _, commit := range commits {
		for _, event := range commit.Events {
			if event.GetResponseSubmitted() != nil || event.GetAnswerCarried() != nil || event.GetAnswerDropped() != nil {
				why = append(why, n.tell(event))
			} else if text := n.consequence(event); text != "" {
				why = append(why, text)
			}
		}
	}
	progress := n.Process.Progress
	var open []string
	for _, node := range progress.Nodes {
		if node.Status == aggregate.NodeOpen {
			open = append(open, fmt.Sprintf("%s is open, with %d of %s", node.Id, len(answersTo(n.Process, node.Id)), quote.Count(node.Seats, "answer")))
		}
	}
	if progress.Status == aggregate.Running {
		why = append(why, strings.Join(append([]string{"There is no outcome yet"}, open...), "; "))
	}
	return why
}

// consequence describes an event that affects the outcome, and returns "" for any other event.
func (n Narrator) consequence(event *ev.Event) string {
	switch events.OfProcess(event) {
	case events.NodeOpened:
		if when := n.Process.Plan.Node(event.GetNodeOpened().NodeId).When; when != nil {
			return fmt.Sprintf("%s opened, because %s is %s", event.GetNodeOpened().NodeId, when.Node, when.Outcome)
		}
	case events.NodeClosed:
		node := n.Process.Plan.Node(event.GetNodeClosed().NodeId)
		return fmt.Sprintf("%s, with %d of %s", n.tell(event), len(answersTo(n.Process, node.ID)), quote.Count(node.Review.Count, "answer"))
	case events.NodeSkipped, events.ReducerEvaluated, events.DeadlineReached:
		return n.tell(event)
	case events.ProcessEnded:
		if output := n.Process.Progress.Nodes[n.Process.Plan.Node(n.Process.Plan.Output).Index]; output.Status == aggregate.NodeSkipped && event.GetProcessEnded().Status == aggregate.Completed {
			return fmt.Sprintf("%s, because its output, %s, was %s", n.tell(event), output.Id, events.Word(output.Status))
		}
		return n.tell(event)
	case events.ProcessStarted, events.SeatOpened, events.SeatClaimed, events.ClaimDeclined, events.ClaimLapsed, events.ClaimClosed, events.ClaimReleased,
		events.ResponseSubmitted, events.LeaseRenewed, events.LeaseFailed, events.NodeCompleted, events.SeatReserved, events.AnswerCarried, events.AnswerDropped:
	}
	return ""
}
