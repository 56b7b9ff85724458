package aggregate

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

// MaxReasonLength bounds the reason for a decline or a cancellation, in characters.
const MaxReasonLength = 2000

// A Command asks for a change to a process. It holds every input of the
// decision, and its commit records them all, so CommandOf can recover it.
type Command interface {
	decide(t *turn) error
}

// Decide judges a command. now must come from p.Clock, and the caller must first have applied the
// events that Advance returns for that time. If Decide returns neither events nor an error, the
// command is an exact repeat.
func (p *Process) Decide(command Command, now time.Time) ([]*ev.Event, error) {
	if _, starts := command.(Start); !starts && p.Progress == nil {
		return nil, refusal.NotFound.New("the process has not started")
	}
	t := p.turn(now)
	if err := command.decide(t); err != nil {
		return nil, err
	}
	return t.events, nil
}

// CommandOf returns the command that a commit records, or nil if it records
// only what fell due.
func CommandOf(commit *ev.Commit) Command {
	actor, first := commit.Actor.GetUserId(), commit.Events[0]
	switch events.OfProcess(first) {
	case events.ProcessStarted:
		return startOf(first.GetProcessStarted())
	case events.SeatClaimed:
		claimed := first.GetSeatClaimed()
		if claimed.Hosted != nil {
			return leaseOf(claimed)
		}
		return Claim{claimed.NodeId, actor, claimed.AssignmentId, claimed.Facts}
	case events.ResponseSubmitted:
		submitted := first.GetResponseSubmitted()
		if submitted.Usage != nil {
			return Reply{submitted.AssignmentId, submitted.Answer, submitted.Usage}
		}
		return Respond{submitted.AssignmentId, actor, submitted.Answer, submitted.Facts}
	case events.ClaimDeclined:
		return Decline{first.GetClaimDeclined().AssignmentId, actor, first.GetClaimDeclined().Reason}
	case events.ClaimReleased:
		return Release{first.GetClaimReleased().AssignmentId, first.GetClaimReleased().Cause}
	case events.AnswerCarried:
		carried := first.GetAnswerCarried()
		return Carry{carried.AssignmentId, carried.Answer, carried.Origin}
	case events.LeaseRenewed:
		return Renew{first.GetLeaseRenewed().AssignmentId}
	case events.LeaseFailed:
		failed := first.GetLeaseFailed()
		return Fail{failed.AssignmentId, failed.Failure, failed.Usage}
	case events.ClaimClosed, events.NodeClosed, events.ProcessEnded:
		if ended := commit.Events[len(commit.Events)-1].GetProcessEnded(); ended.GetStatus() == Cancelled {
			return Cancel{ended.Reason, ended.Retry}
		}
	case events.ClaimLapsed, events.DeadlineReached: // these fall due
	case events.NodeOpened, events.SeatOpened, events.NodeCompleted, events.NodeSkipped, events.ReducerEvaluated,
		events.SeatReserved, events.AnswerDropped: // these only follow another event
	}
	return nil
}

// Claim takes a seat of a node. AssignmentID is used only if the claim is new.
type Claim struct {
	NodeID, UserID, AssignmentID string
	Facts                        *ev.Facts
}

func (c Claim) decide(t *turn) error {
	p := t.process
	node := p.Plan.reviewNode(c.NodeID)
	if node == nil {
		return refusal.Unknown("review node", c.NodeID)
	}
	if err := p.checkMayClaim(node, c.UserID, c.Facts); err != nil {
		return err
	}
	if err := p.checkOpen(node); err != nil {
		return err
	}
	switch own := p.Latest(node.ID, c.UserID); {
	case own.GetStatus() == Held:
		return nil
	case occupiesSeat(own):
		return refusal.AlreadyCompleted.New("you have completed a seat of node %s, and one person fills only one", node.ID)
	}
	free := slices.Index(p.seats(node), nil)
	if free < 0 || AwaitsCarried(p.Progress, node) {
		return refusal.NoOpenSeat.New("every seat of node %s is held or completed; pick another, or try again if a hold lapses", node.ID)
	}
	if c.AssignmentID == "" || p.records[c.AssignmentID] != nil {
		return refusal.InvalidRequest.New("a new claim needs an assignment id of its own")
	}
	claimed := &ev.SeatClaimed{
		AssignmentId: c.AssignmentID, NodeId: node.ID, Seat: uint32(free + 1), UserId: c.UserID,
		HoldUntil: t.holdEnd(node, p.Plan.Hold), Facts: c.Facts,
	}
	p.supply(claimed, node)
	t.emit(claimed)
	return nil
}

// checkOpen refuses a node that is not open, or whose process has ended.
func (p *Process) checkOpen(node *protocol.Node) error {
	switch {
	case p.Progress.Status != Running:
		return errFinished()
	case p.Progress.Nodes[node.Index].Status != NodeOpen:
		return refusal.NodeNotOpen.New("node %s is not taking claims; pick another seat", node.ID)
	}
	return nil
}

// holdEnd returns when a hold that starts now ends: after its length, or at the node's deadline if
// that comes first.
func (t *turn) holdEnd(node *protocol.Node, length time.Duration) *timestamppb.Timestamp {
	deadline := t.process.Progress.Nodes[node.Index].Deadline
	if until := t.now.Add(length); until.Before(deadline.AsTime()) {
		return timestamppb.New(until)
	}
	return deadline
}

// Respond completes an assignment. The answer's JSON need not be canonical.
type Respond struct {
	AssignmentID, UserID string
	Answer               *ev.Answer
	Facts                *ev.Facts
}

func (c Respond) decide(t *turn) error {
	p := t.process
	assignment, err := p.Own(c.AssignmentID, c.UserID)
	if err != nil {
		return err
	}
	node := p.Plan.Node(assignment.NodeId)
	answer, invalid := p.checkAnswer(node, c.Answer)
	if assignment.Status == Answered && proto.Equal(answer, p.Answer(assignment.Id)) {
		return nil
	}
	if err := checkHeld(p.Progress, assignment); err != nil {
		return err
	}
	if err := p.checkEligible(node, c.UserID, c.Facts); err != nil {
		return err
	}
	if invalid != nil {
		return invalid
	}
	t.submit(node, &ev.ResponseSubmitted{AssignmentId: assignment.Id, Answer: answer, Facts: c.Facts})
	return nil
}

func (t *turn) submit(node *protocol.Node, submitted *ev.ResponseSubmitted) {
	t.emit(submitted)
	t.complete(node, submitted.AssignmentId, submitted.Answer)
}

// complete records whatever follows if the answer that was just emitted is its node's last.
func (t *turn) complete(node *protocol.Node, assignmentID string, answer *ev.Answer) {
	t.answerID, t.answer = assignmentID, answer
	for _, seat := range t.process.seats(node) {
		if seat.GetStatus() != Answered && seat.GetId() != assignmentID {
			return
		}
	}
	t.nodes[node.Index].status = NodeCompleted
	t.emit(&ev.NodeCompleted{NodeId: node.ID})
	t.settle()
}

// Decline gives a seat back.
type Decline struct {
	AssignmentID, UserID, Reason string
}

func (c Decline) decide(t *turn) error {
	assignment, err := t.process.Own(c.AssignmentID, c.UserID)
	if err != nil {
		return err
	}
	if assignment.Status == Declined && t.process.records[assignment.Id].declineReason == c.Reason {
		return nil
	}
	if err := checkHeld(t.process.Progress, assignment); err != nil {
		return err
	}
	var problems refusal.Problems
	problems.Text("/reason", c.Reason, MaxReasonLength)
	t.emit(&ev.ClaimDeclined{AssignmentId: assignment.Id, Reason: c.Reason})
	t.emit(&ev.SeatOpened{NodeId: assignment.NodeId, Seat: assignment.Seat})
	return problems.Refuse(refusal.InvalidRequest, "the claim was not declined")
}

// Release takes a seat back from a holder who has been erased or deactivated. It counts
// neither as a decline nor as a lapse, and does nothing to a claim that has ended.
type Release struct {
	AssignmentID string
	Cause        ev.ReleaseCause
}

func (c Release) decide(t *turn) error {
	assignment := t.process.Assignment(c.AssignmentID)
	if assignment.GetUserId() == "" {
		return refusal.Unknown("person's assignment", c.AssignmentID)
	}
	if assignment.Status == Held {
		t.emit(&ev.ClaimReleased{AssignmentId: assignment.Id, Cause: c.Cause})
		t.emit(&ev.SeatOpened{NodeId: assignment.NodeId, Seat: assignment.Seat})
	}
	return nil
}

// Cancel ends a process without an outcome.
type Cancel struct {
	Reason string
	// Retry is set if the process makes way for its successor.
	Retry *ev.Retry
}

func (c Cancel) decide(t *turn) error {
	progress := t.process.Progress
	if progress.Status == Cancelled && progress.Reason == c.Reason && proto.Equal(progress.ReplacingRetry, c.Retry) {
		return nil
	}
	if progress.Status != Running {
		return refusal.ProcessFinished.New("the process has already ended, so it cannot be cancelled")
	}
	var problems refusal.Problems
	problems.RequiredText("/reason", c.Reason, MaxReasonLength)
	t.abort(nil, &ev.ProcessEnded{Status: Cancelled, Reason: c.Reason, Retry: c.Retry})
	return problems.Refuse(refusal.InvalidRequest, "the process was not cancelled")
}

// Own returns a user's assignment. Another user's assignment gets the same refusal as one that does not exist.
func (p *Process) Own(assignmentID, userID string) (*v1.Assignment, error) {
	assignment := p.Assignment(assignmentID)
	if assignment == nil || userID == "" || assignment.UserId != userID {
		return nil, refusal.NoClaim.New("you have no assignment %.80q on this process; claim a seat first", assignmentID)
	}
	return assignment, nil
}

// checkHeld refuses an assignment that has ended, and says how it ended.
func checkHeld(progress *v1.Process, assignment *v1.Assignment) error {
	if ClosedByRetry(progress, assignment) {
		return refusal.ProcessFinished.New("an organizer restarted this review, as %s; claim node %s there, where any draft that you saved is kept",
			SuccessorID(progress.Id), assignment.NodeId)
	}
	switch assignment.Status {
	case Held:
		return nil
	case Declined:
		return refusal.NoClaim.New("you declined this assignment; claim a seat again to review it")
	case Answered, Reserved:
		return refusal.AlreadyCompleted.New("this assignment is completed, and you cannot change a recorded answer; an organizer can reopen it, by retrying the process without your answer")
	case Lapsed:
		return errLapsed(assignment)
	default:
		return errFinished()
	}
}

func errLapsed(assignment *v1.Assignment) error {
	return refusal.ClaimLapsed.New("your hold ended at %s; claim the node again if it still has an open seat",
		assignment.HoldUntil.AsTime().Format(time.RFC3339))
}

func errFinished() error {
	return refusal.ProcessFinished.New("the process has ended and takes no more reviews; pick another")
}
