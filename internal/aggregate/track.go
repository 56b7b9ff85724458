package aggregate

import (
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
)

// Track applies a commit to a process's progress, which is nil before the first commit. The
// aggregate and the view both use it, so they cannot disagree on a status.
func Track(progress *v1.Process, plan *Plan, commit *ev.Commit) (*v1.Process, error) {
	if progress != nil && commit.RulesVersion != progress.RulesVersion {
		return nil, fmt.Errorf("%w %d of %s: it has rules version %d, and its process keeps version %d",
			events.ErrUnreadable, commit.Version, commit.Aggregate, commit.RulesVersion, progress.RulesVersion)
	}
	for _, event := range commit.Events {
		if started := event.GetProcessStarted(); started != nil && progress == nil && started.ProtocolHash == plan.Hash {
			progress = begin(plan, commit, started)
		} else if progress.GetStatus() != Running || !(tracker{progress, plan, commit.Time}).apply(event) {
			return nil, events.Misplaced(commit, event)
		}
	}
	progress.UpdatedAt = commit.Time
	return progress, nil
}

func begin(plan *Plan, commit *ev.Commit, started *ev.ProcessStarted) *v1.Process {
	id, _ := events.Processes.ID(commit.Aggregate)
	progress := &v1.Process{
		Id: id, Status: Running, ProtocolId: started.ProtocolId, ProtocolHash: started.ProtocolHash, StartedAt: commit.Time,
		Subject: Summary(started.Subject, started.SubmitterOrganizationIds...), RunId: started.RunId, RulesVersion: commit.RulesVersion,
		Nodes: make([]*v1.Node, len(plan.Nodes)), Retry: started.Retry,
	}
	for _, earlier := range started.EarlierProcesses {
		progress.EarlierProcessIds = append(progress.EarlierProcessIds, earlier.ProcessId)
	}
	for _, answer := range started.EarlierAnswers {
		progress.EarlierAnswers = append(progress.EarlierAnswers, &v1.EarlierAnswer{AssignmentId: answer.AssignmentId, NodeId: answer.NodeId, UserId: answer.UserId})
	}
	for i, node := range plan.Nodes {
		progress.Nodes[i] = &v1.Node{Id: node.ID, Status: NodePending}
		if node.Review != nil {
			progress.Nodes[i].Seats = uint32(node.Review.Count)
		}
	}
	for _, readers := range started.EarlierReaders {
		if node := plan.Node(readers.NodeId); node != nil {
			progress.Nodes[node.Index].EarlierReaderUserIds = readers.UserIds
		}
	}
	return progress
}

type tracker struct {
	progress *v1.Process
	plan     *Plan
	at       *timestamppb.Timestamp
}

func (t tracker) apply(event *ev.Event) (fits bool) {
	switch events.OfProcess(event) {
	case events.NodeOpened:
		node := t.move(event.GetNodeOpened().NodeId, NodePending, NodeOpen)
		if node != nil {
			node.Deadline = event.GetNodeOpened().Deadline
		}
		return node != nil
	case events.NodeCompleted:
		return t.move(event.GetNodeCompleted().NodeId, NodeOpen, NodeCompleted) != nil
	case events.NodeSkipped:
		return t.move(event.GetNodeSkipped().NodeId, NodePending, NodeSkipped) != nil
	case events.NodeClosed:
		return t.move(event.GetNodeClosed().NodeId, NodeOpen, NodeClosed) != nil
	case events.ReducerEvaluated:
		step := event.GetReducerEvaluated()
		node := t.move(step.NodeId, NodePending, NodeEvaluated)
		if node != nil {
			node.Outcome, node.Aggregate, node.ChosenNodeId = step.Outcome, step.Aggregate, step.ChosenNodeId
		}
		return node != nil
	case events.SeatClaimed:
		return t.claim(event.GetSeatClaimed())
	case events.ResponseSubmitted:
		return t.end(event.GetResponseSubmitted().AssignmentId, Answered, t.at)
	case events.SeatReserved:
		return t.reserve(event.GetSeatReserved())
	case events.AnswerCarried:
		return t.carry(event.GetAnswerCarried())
	case events.AnswerDropped:
		waiting := t.waiting(event.GetAnswerDropped().AssignmentId)
		if waiting != nil {
			waiting.DropCause = event.GetAnswerDropped().Cause
		}
		return waiting != nil
	case events.ClaimDeclined:
		return t.end(event.GetClaimDeclined().AssignmentId, Declined, t.at)
	case events.ClaimLapsed:
		return t.end(event.GetClaimLapsed().AssignmentId, Lapsed, event.GetClaimLapsed().DueAt)
	case events.LeaseRenewed:
		return t.renew(event.GetLeaseRenewed())
	case events.LeaseFailed:
		return t.fail(event.GetLeaseFailed())
	case events.ClaimReleased:
		return t.end(event.GetClaimReleased().AssignmentId, Closed, t.at)
	case events.ClaimClosed:
		return t.end(event.GetClaimClosed().AssignmentId, Closed, t.at)
	case events.ProcessEnded:
		ended, progress := event.GetProcessEnded(), t.progress
		progress.Status, progress.Outcome, progress.Reason = ended.Status, ended.Outcome, ended.Reason
		progress.DecidingNodeId, progress.EndedAt, progress.ReplacingRetry = ended.DecidingNodeId, t.at, ended.Retry
		return true
	case events.SeatOpened, events.DeadlineReached:
		return true // other events of the same commit carry the change
	case events.ProcessStarted: // it has started already
	}
	return false
}

// move changes a node's status, and returns nil unless the node had the status from.
func (t tracker) move(nodeID string, from, to v1.NodeStatus) *v1.Node {
	planned := t.plan.Node(nodeID)
	if planned == nil || t.progress.Nodes[planned.Index].Status != from {
		return nil
	}
	node := t.progress.Nodes[planned.Index]
	node.Status = to
	return node
}

func (t tracker) claim(claimed *ev.SeatClaimed) (fits bool) {
	node := t.move(claimed.NodeId, NodeOpen, NodeOpen)
	if node == nil || claimed.Seat < 1 || claimed.Seat > node.Seats {
		return false
	}
	t.progress.Assignments = append(t.progress.Assignments, &v1.Assignment{
		Id: claimed.AssignmentId, NodeId: claimed.NodeId, UserId: claimed.UserId, Status: Held,
		Seat: claimed.Seat, ClaimedAt: t.at, HoldUntil: claimed.HoldUntil, Hosted: claimed.Hosted,
	})
	return true
}

// waiting returns an earlier answer that is neither carried nor dropped, or nil.
func (t tracker) waiting(assignmentID string) *v1.EarlierAnswer {
	for _, answer := range t.progress.EarlierAnswers {
		if answer.AssignmentId == assignmentID && !answer.Carried && answer.DropCause == 0 {
			return answer
		}
	}
	return nil
}

func (t tracker) reserve(reserved *ev.SeatReserved) (fits bool) {
	if t.waiting(reserved.AssignmentId) == nil ||
		!t.claim(&ev.SeatClaimed{AssignmentId: reserved.AssignmentId, NodeId: reserved.NodeId, Seat: reserved.Seat, UserId: reserved.UserId, Hosted: reserved.Hosted}) {
		return false
	}
	assignment := findAssignment(t.progress, reserved.AssignmentId)
	assignment.Status, assignment.ClaimedAt, assignment.CarriedFromProcessId = Reserved, reserved.ClaimedAt, reserved.FromProcessId
	return true
}

func (t tracker) carry(carried *ev.AnswerCarried) (fits bool) {
	assignment, waiting := findAssignment(t.progress, carried.AssignmentId), t.waiting(carried.AssignmentId)
	if assignment.GetStatus() != Reserved || waiting == nil {
		return false
	}
	assignment.Status, assignment.EndedAt, waiting.Carried = Answered, carried.Origin.GetAnsweredAt(), true
	return true
}

func (t tracker) renew(renewed *ev.LeaseRenewed) (fits bool) {
	assignment := findAssignment(t.progress, renewed.AssignmentId)
	if assignment.GetStatus() != Held {
		return false
	}
	assignment.HoldUntil = renewed.HoldUntil
	return true
}

func (t tracker) fail(failed *ev.LeaseFailed) (fits bool) {
	kind := failed.Failure.GetKind()
	if status, known := statusAfter[kind]; !known || !t.end(failed.AssignmentId, status, t.at) {
		return false
	}
	findAssignment(t.progress, failed.AssignmentId).Failure = &ev.Failure{Kind: kind}
	return true
}

func (t tracker) end(assignmentID string, status v1.AssignmentStatus, at *timestamppb.Timestamp) (fits bool) {
	assignment := findAssignment(t.progress, assignmentID)
	if assignment.GetStatus() != Held && (assignment.GetStatus() != Reserved || status != Closed) {
		return false
	}
	assignment.Status, assignment.EndedAt = status, at
	return true
}
