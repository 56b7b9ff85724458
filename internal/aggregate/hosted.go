package aggregate

import (
	"slices"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/protocol"
)

const (
	// ProviderUnavailable is why a process is inconclusive when no allowed configuration can run.
	ProviderUnavailable = "provider_unavailable"
	// LeaseTerm is how long a hosted seat is held unless its engine renews the hold.
	LeaseTerm = 5 * time.Minute

	// A seat's back-off starts at firstBackOff and doubles, up to the node's time limit divided by
	// backOffParts. So a seat makes at most a few dozen calls, however far off its deadline is.
	firstBackOff = 2 * time.Second
	backOffParts = 16
	// maxCutOffs is how many cut-off replies retire a configuration. The length of a reply varies,
	// so one does not show that the next will be cut off too.
	maxCutOffs = 3
)

// Short names for the kinds of failure.
const (
	FailedRequirement = ev.FailureKind_FAILURE_KIND_INVALID
	Outage            = ev.FailureKind_FAILURE_KIND_OUTAGE
	Unsupported       = ev.FailureKind_FAILURE_KIND_UNSUPPORTED
)

var statusAfter = map[ev.FailureKind]v1.AssignmentStatus{FailedRequirement: Invalid, Outage: Lapsed, Unsupported: Declined}

// A vacancy is a hosted seat that nobody holds.
type vacancy struct {
	seat uint32
	// tries are its assignments so far.
	tries []*v1.Assignment
	// from is when it may next be leased.
	from time.Time
}

// nextVacancy returns the seat that may be leased soonest, or nil.
func nextVacancy(progress *v1.Process, plan *Plan, node *protocol.Node) (next *vacancy) {
	state := progress.Nodes[node.Index]
	if !node.Review.Hosted || state.Status != NodeOpen {
		return nil
	}
	for i, holder := range Seats(progress, state) {
		if holder == nil {
			free := &vacancy{seat: uint32(i + 1), from: progress.StartedAt.AsTime()}
			for _, assignment := range progress.Assignments {
				if assignment.NodeId == node.ID && assignment.Seat == free.seat {
					free.tries = append(free.tries, assignment)
					free.from = assignment.EndedAt.AsTime()
				}
			}
			free.from = free.from.Add(backOff(free.tries, plan.Deadline))
			if next == nil || free.from.Before(next.from) {
				next = free
			}
		}
		if !node.Review.Independent && holder.GetStatus() != Answered {
			break // each seat waits for the one before
		}
	}
	return next
}

// backOff returns how long a seat waits after its last try. Tries that an engine abandoned are
// counted separately from tries that failed, so a seat is retried soon after a crash, however many
// failures came before.
func backOff(tries []*v1.Assignment, deadline time.Duration) (wait time.Duration) {
	if len(tries) == 0 || tries[len(tries)-1].Failure.GetKind() == Unsupported {
		return 0
	}
	abandoned := tries[len(tries)-1].Failure == nil
	for _, try := range tries {
		if (try.Failure == nil) == abandoned && try.Failure.GetKind() != Unsupported {
			wait = min(max(2*wait, firstBackOff), deadline/backOffParts)
		}
	}
	return wait
}

// NextLease returns the earliest time at which a seat of a review node can be leased, or zero if
// it has no seat to lease.
func NextLease(progress *v1.Process, plan *Plan, node *protocol.Node) time.Time {
	if next := nextVacancy(progress, plan, node); next != nil {
		return next.from
	}
	return time.Time{}
}

// configured returns a configuration with its defaults filled in. A lease may still leave out a
// default effort.
func (r Rules) configured(allowed protocol.HostedModel) *ev.HostedModel {
	filled := allowed.WithDefaults(r.FitsDefaults)
	return &ev.HostedModel{
		Provider: filled.Provider, Model: filled.Model, Effort: filled.Effort, MaxTokens: uint32(filled.MaxTokens),
		DefaultEffort: r.FitsDefaults && allowed.Effort == "",
	}
}

// sameConfiguration ignores whether a default effort was sent or left out.
func sameConfiguration(a, b *ev.HostedModel) bool {
	return a.Provider == b.Provider && a.Model == b.Model && a.MaxTokens == b.MaxTokens &&
		a.DefaultEffort == b.DefaultEffort && (a.DefaultEffort || a.Effort == b.Effort)
}

// retires reports whether a configuration that has had these failures on a node is tried there no more.
func (r Rules) retires(failures []*ev.Failure) bool {
	cutOff := 0
	for _, failure := range failures {
		switch {
		case failure.Kind == Unsupported:
			return true
		case !r.AvoidsRepeats:
		case failure.Requirement == NoRefusal, failure.Requirement == SendableMaterials:
			return true
		case failure.Requirement == CompleteReply:
			cutOff++
		}
	}
	return cutOff >= maxCutOffs
}

// usable returns a node's configurations that are not retired, beginning at index start and
// wrapping around. failing is a failure that is being decided, or nil.
func (p *Process) usable(node *protocol.Node, start int, failing *ev.LeaseFailed) (models []*ev.HostedModel) {
	for i := range node.Review.Allowed {
		model := p.Rules().configured(node.Review.Allowed[(start+i)%len(node.Review.Allowed)])
		var failures []*ev.Failure
		for _, tried := range p.Progress.Assignments {
			failure := p.records[tried.Id].failure
			if tried.Id == failing.GetAssignmentId() {
				failure = failing.Failure
			}
			if failure != nil && tried.NodeId == node.ID && sameConfiguration(tried.Hosted, model) {
				failures = append(failures, failure)
			}
		}
		if !p.Rules().retires(failures) {
			models = append(models, model)
		}
	}
	return models
}

// Lease gives the engine the next seat of a hosted node, for one call.
type Lease struct {
	NodeID, AssignmentID string
	// WithoutEffort names the models that the engine knows to take no effort.
	WithoutEffort []string
}

func leaseOf(claimed *ev.SeatClaimed) Lease {
	lease := Lease{NodeID: claimed.NodeId, AssignmentID: claimed.AssignmentId}
	if claimed.Hosted.Effort == "" {
		lease.WithoutEffort = []string{claimed.Hosted.Model}
	}
	return lease
}

func (c Lease) decide(t *turn) error {
	p := t.process
	node := p.Plan.reviewNode(c.NodeID)
	if node == nil || !node.Review.Hosted {
		return refusal.NotEligible.New("%.80q is not a hosted node", c.NodeID)
	}
	if err := p.checkOpen(node); err != nil {
		return err
	}
	if c.AssignmentID == "" || p.records[c.AssignmentID] != nil {
		return refusal.InvalidRequest.New("a lease needs an assignment id of its own")
	}
	next := nextVacancy(p.Progress, p.Plan, node)
	if next == nil || next.from.After(t.now) {
		return refusal.NoOpenSeat.New("every seat of node %s is held, completed or waiting its turn", node.ID)
	}
	// Seats take the configurations in turn, and so do the tries of one seat. One is always usable,
	// because the process ends when the last is retired.
	model := p.usable(node, int(next.seat)-1+len(next.tries), nil)[0]
	if model.DefaultEffort && slices.Contains(c.WithoutEffort, model.Model) {
		model.Effort = ""
	}
	claimed := &ev.SeatClaimed{AssignmentId: c.AssignmentID, NodeId: node.ID, Seat: next.seat, HoldUntil: t.holdEnd(node, LeaseTerm), Hosted: model}
	p.supply(claimed, node)
	t.emit(claimed)
	return nil
}

// leased returns a hosted assignment that is still held, and its node.
func (p *Process) leased(assignmentID string) (*v1.Assignment, *protocol.Node, error) {
	assignment := p.Assignment(assignmentID)
	switch {
	case assignment.GetHosted() == nil:
		return nil, nil, refusal.NoClaim.New("%.80q is not a hosted assignment", assignmentID)
	case assignment.Failure != nil:
		return nil, nil, refusal.AlreadyCompleted.New("this assignment has failed, and takes no other reply")
	}
	return assignment, p.Plan.Node(assignment.NodeId), checkHeld(p.Progress, assignment)
}

// Renew keeps a lease for another term.
type Renew struct {
	AssignmentID string
}

func (c Renew) decide(t *turn) error {
	assignment, node, err := t.process.leased(c.AssignmentID)
	if err != nil {
		return err
	}
	if until := t.holdEnd(node, LeaseTerm); until.AsTime().After(assignment.HoldUntil.AsTime()) {
		t.emit(&ev.LeaseRenewed{AssignmentId: assignment.Id, HoldUntil: until})
	}
	return nil
}

// Reply completes a hosted assignment. Its answer gets the same checks as a person's.
type Reply struct {
	AssignmentID string
	Answer       *ev.Answer
	Usage        *ev.Usage
}

func (c Reply) decide(t *turn) error {
	assignment, node, err := t.process.leased(c.AssignmentID)
	if err != nil {
		return err
	}
	if c.Usage == nil || c.Answer.GetAssistance() != nil {
		return refusal.InvalidRequest.New("a hosted reply has its usage, and declares no assistance")
	}
	answer, err := t.process.checkAnswer(node, c.Answer)
	if err == nil {
		t.submit(node, &ev.ResponseSubmitted{AssignmentId: assignment.Id, Answer: answer, Usage: t.process.Rules().recordedUsage(c.Usage)})
	}
	return err
}

// Fail ends a hosted assignment without an answer. The seat reopens, unless every configuration
// of the node is now retired. Nothing could then fill it, so the process ends.
type Fail struct {
	AssignmentID string
	Failure      *ev.Failure
	Usage        *ev.Usage
}

func (c Fail) decide(t *turn) error {
	p := t.process
	assignment, node, err := p.leased(c.AssignmentID)
	if err != nil {
		return err
	}
	if _, known := statusAfter[c.Failure.GetKind()]; !known {
		return refusal.InvalidRequest.New("a failure needs its kind")
	}
	if c.Failure.Requirement == MeetsRubric {
		if _, problems := p.readReply(node, c.Failure.Reply); len(problems) == 0 && !c.Failure.ReplyTruncated {
			return refusal.InvalidRequest.New("the reply meets the rubric, so it cannot be set aside as invalid")
		}
	}
	failed := &ev.LeaseFailed{AssignmentId: assignment.Id, Failure: p.Rules().recordedFailure(c.Failure), Usage: p.Rules().recordedUsage(c.Usage)}
	t.emit(failed)
	if len(p.usable(node, 0, failed)) == 0 {
		t.abort([]*v1.Assignment{assignment}, &ev.ProcessEnded{Status: Inconclusive, Outcome: ev.Outcome_OUTCOME_UNRESOLVED, Reason: ProviderUnavailable})
	} else {
		t.emit(&ev.SeatOpened{NodeId: node.ID, Seat: assignment.Seat})
	}
	return nil
}
