// Package aggregate owns the rules of a review process. Advance returns the events that fell due,
// Decide judges a command, and Apply applies a commit without judging it. The package is pure:
// time, ids and the directory's facts are arguments.
package aggregate

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

// Short names for the statuses.
const (
	Running      = ev.ProcessStatus_PROCESS_STATUS_RUNNING
	Completed    = ev.ProcessStatus_PROCESS_STATUS_COMPLETED
	Inconclusive = ev.ProcessStatus_PROCESS_STATUS_INCONCLUSIVE
	Cancelled    = ev.ProcessStatus_PROCESS_STATUS_CANCELLED

	NodePending   = v1.NodeStatus_NODE_STATUS_PENDING
	NodeOpen      = v1.NodeStatus_NODE_STATUS_OPEN
	NodeCompleted = v1.NodeStatus_NODE_STATUS_COMPLETED
	NodeSkipped   = v1.NodeStatus_NODE_STATUS_SKIPPED
	NodeClosed    = v1.NodeStatus_NODE_STATUS_CLOSED
	NodeEvaluated = v1.NodeStatus_NODE_STATUS_EVALUATED

	Held     = v1.AssignmentStatus_ASSIGNMENT_STATUS_CLAIMED
	Answered = v1.AssignmentStatus_ASSIGNMENT_STATUS_COMPLETED
	Declined = v1.AssignmentStatus_ASSIGNMENT_STATUS_DECLINED
	Lapsed   = v1.AssignmentStatus_ASSIGNMENT_STATUS_LAPSED
	Closed   = v1.AssignmentStatus_ASSIGNMENT_STATUS_CLOSED
	Invalid  = v1.AssignmentStatus_ASSIGNMENT_STATUS_INVALID
	Reserved = v1.AssignmentStatus_ASSIGNMENT_STATUS_RESERVED
)

// Process is the state of one process. Once it has started, only Apply changes its fields.
type Process struct {
	Plan *Plan
	// Progress holds statuses, ids and times, and none of the texts. It is nil
	// before the start.
	Progress *v1.Process
	Started  *ev.ProcessStarted
	// StartedBy is the user who started the process, or "" if the engine did.
	StartedBy string
	// StartsUnder is the version of the rules that judges a start. It is the
	// latest, unless an old commit is being decided again.
	StartsUnder uint32

	records map[string]*record // by assignment id
	// justAnswered is the assignment whose answer the last commit recorded, if any.
	justAnswered string
}

// record is what an assignment holds beyond its progress.
type record struct {
	claimed *ev.SeatClaimed
	answer  *ev.Answer
	// These are the version, hash and salt of the commit that recorded the answer in this process. A
	// commit does not hold its own hash, so answerHash is set when the next commit is applied.
	answerCommit uint64
	answerHash   []byte
	answerSalt   []byte
	// origin is set if the answer was carried.
	origin        *ev.Origin
	declineReason string
	failure       *ev.Failure
	usage         *ev.Usage
}

// New returns a process that has not started.
func New(plan *Plan) *Process {
	return &Process{Plan: plan, StartsUnder: events.RulesVersion, records: map[string]*record{}}
}

// Clone returns a copy that later commits can be applied to separately.
func (p *Process) Clone() *Process {
	clone := *p
	clone.Progress, clone.records = proto.CloneOf(p.Progress), make(map[string]*record, len(p.records))
	for id, kept := range p.records {
		clone.records[id] = new(*kept)
	}
	return &clone
}

// Apply updates the state with a commit. It fails only on a commit that Decide or Advance could not have made.
func (p *Process) Apply(commit *ev.Commit) error {
	progress, err := Track(p.Progress, p.Plan, commit)
	if err != nil {
		return err
	}
	p.Progress = progress
	if p.justAnswered != "" {
		p.records[p.justAnswered].answerHash, p.justAnswered = commit.PreviousHash, ""
	}
	for _, event := range commit.Events {
		switch events.OfProcess(event) {
		case events.ProcessStarted:
			p.Started, p.StartedBy = event.GetProcessStarted(), commit.Actor.GetUserId()
		case events.SeatClaimed:
			p.records[event.GetSeatClaimed().AssignmentId] = &record{claimed: event.GetSeatClaimed()}
		case events.ResponseSubmitted:
			kept := p.records[event.GetResponseSubmitted().AssignmentId]
			kept.answer, kept.answerSalt = event.GetResponseSubmitted().Answer, commit.Salt
			kept.usage, kept.answerCommit = event.GetResponseSubmitted().Usage, commit.Version
			p.justAnswered = event.GetResponseSubmitted().AssignmentId
		case events.SeatReserved:
			p.records[event.GetSeatReserved().AssignmentId] = new(record)
		case events.AnswerCarried:
			carried := event.GetAnswerCarried()
			p.records[carried.AssignmentId] = &record{
				claimed: p.carriedClaim(carried.AssignmentId), answer: carried.Answer, answerCommit: commit.Version, answerSalt: commit.Salt, origin: carried.Origin,
			}
		case events.LeaseFailed:
			kept := p.records[event.GetLeaseFailed().AssignmentId]
			kept.failure, kept.usage = event.GetLeaseFailed().Failure, event.GetLeaseFailed().Usage
		case events.ClaimDeclined:
			p.records[event.GetClaimDeclined().AssignmentId].declineReason = event.GetClaimDeclined().Reason
		case events.NodeOpened, events.SeatOpened, events.ClaimLapsed, events.ClaimClosed, events.ClaimReleased, events.LeaseRenewed, events.AnswerDropped,
			events.NodeCompleted, events.NodeSkipped, events.NodeClosed, events.ReducerEvaluated, events.DeadlineReached, events.ProcessEnded:
			// These events change only Progress, which Track has already updated.
		}
	}
	return nil
}

// Clock returns the time to use for the next commit: now, unless that would run
// the process's time backwards.
func (p *Process) Clock(now time.Time) time.Time {
	if p.Progress != nil && now.Before(p.Progress.UpdatedAt.AsTime()) {
		return p.Progress.UpdatedAt.AsTime()
	}
	return now
}

// Assignment returns the progress of an assignment, or nil.
func (p *Process) Assignment(id string) *v1.Assignment { return findAssignment(p.Progress, id) }

// Answer returns what a completed assignment submitted, or nil.
func (p *Process) Answer(assignmentID string) *ev.Answer {
	if kept := p.records[assignmentID]; kept != nil {
		return kept.answer
	}
	return nil
}

// AnswerSalt returns the salt of the commit that completed an assignment.
func (p *Process) AnswerSalt(assignmentID string) []byte { return p.records[assignmentID].answerSalt }

// AnswerCommit returns the version of the commit that completed an assignment.
func (p *Process) AnswerCommit(assignmentID string) uint64 {
	return p.records[assignmentID].answerCommit
}

// Origin returns where a carried answer was first recorded. It is nil for any other assignment.
func (p *Process) Origin(assignmentID string) *ev.Origin { return p.records[assignmentID].origin }

// DeclineReason returns why an assignment was declined, or "".
func (p *Process) DeclineReason(assignmentID string) string {
	if kept := p.records[assignmentID]; kept != nil {
		return kept.declineReason
	}
	return ""
}

// Usage returns the tokens that a hosted assignment's call took, or nil.
func (p *Process) Usage(assignmentID string) *ev.Usage {
	if kept := p.records[assignmentID]; kept != nil {
		return kept.usage
	}
	return nil
}

// Latest returns a user's most recent assignment on a node, or nil.
func (p *Process) Latest(nodeID, userID string) *v1.Assignment {
	for _, assignment := range slices.Backward(p.Progress.Assignments) {
		if assignment.NodeId == nodeID && assignment.UserId == userID {
			return assignment
		}
	}
	return nil
}

// occupiesSeat reports whether an assignment, which may be nil, keeps its seat from others.
func occupiesSeat(assignment *v1.Assignment) bool {
	status := assignment.GetStatus()
	return status == Held || status == Answered || status == Reserved
}

// Seats returns, for each seat of a review node, the assignment that holds it,
// has completed it or has it reserved, or nil.
func Seats(progress *v1.Process, node *v1.Node) []*v1.Assignment {
	seats := make([]*v1.Assignment, node.Seats)
	for _, assignment := range progress.Assignments {
		if assignment.NodeId == node.Id && occupiesSeat(assignment) {
			seats[assignment.Seat-1] = assignment
		}
	}
	return seats
}

func (p *Process) seats(node *protocol.Node) []*v1.Assignment {
	return Seats(p.Progress, p.Progress.Nodes[node.Index])
}

func findAssignment(progress *v1.Process, id string) *v1.Assignment {
	for _, assignment := range slices.Backward(progress.GetAssignments()) {
		if assignment.Id == id {
			return assignment
		}
	}
	return nil
}

// HasOutcome reports whether a process has ended, other than by being cancelled.
func HasOutcome(progress *v1.Process) bool {
	return progress.Status == Completed || progress.Status == Inconclusive
}
