package aggregate

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// maxInlineValueBytes is the longest value that a reducer's event records in full. A longer one is
// recorded as its hash, because 25 long values read by several reducers would exceed the log's
// message limit.
const maxInlineValueBytes = 256

// A turn collects the events of one commit. It tracks their effect on the nodes in its own copy,
// and does not change the process.
type turn struct {
	process *Process
	now     time.Time
	nodes   []turnNode
	// waiting holds the earlier answers that are neither carried nor dropped.
	waiting []*ev.EarlierAnswer
	// answer is the one that this commit records for an assignment. The process does not hold it yet.
	answerID string
	answer   *ev.Answer
	events   []*ev.Event
}

type turnNode struct {
	status            v1.NodeStatus
	outcome           ev.Outcome
	aggregate, chosen string
}

func (p *Process) turn(now time.Time) *turn {
	t := &turn{process: p, now: now, nodes: make([]turnNode, len(p.Plan.Nodes))}
	for i := range t.nodes {
		t.nodes[i].status = NodePending
	}
	for i, node := range p.Progress.GetNodes() {
		t.nodes[i] = turnNode{node.Status, node.Outcome, node.Aggregate, node.ChosenNodeId}
	}
	for i, answer := range p.Started.GetEarlierAnswers() {
		if fate := p.Progress.EarlierAnswers[i]; !fate.Carried && fate.DropCause == 0 {
			t.waiting = append(t.waiting, answer)
		}
	}
	return t
}

func (t *turn) emit(payload proto.Message) { t.events = append(t.events, events.Wrap(payload)...) }

func (t *turn) node(id string) *turnNode { return &t.nodes[t.process.Plan.Node(id).Index] }

func (t *turn) unsettled(id string) bool {
	status := t.node(id).status
	return status == NodePending || status == NodeOpen
}

// settle opens, skips or evaluates every pending node whose dependencies have finished, and
// completes the process once all nodes have. One pass is enough, because Order puts dependencies
// first.
func (t *turn) settle() {
	finished := true
	for _, node := range t.process.Plan.Order {
		if t.nodes[node.Index].status == NodePending && !slices.ContainsFunc(node.Dependencies, t.unsettled) {
			t.consider(node)
		}
		finished = finished && !t.unsettled(node.ID)
	}
	if !finished {
		return
	}
	ended := &ev.ProcessEnded{Status: Completed, Outcome: ev.Outcome_OUTCOME_UNRESOLVED}
	if output := t.node(t.process.Plan.Output); output.status == NodeEvaluated {
		ended.Outcome, ended.DecidingNodeId = output.outcome, t.decider(t.process.Plan.Output)
	}
	t.emit(ended)
}

// decider follows coalesce nodes to the reducer that read the responses.
func (t *turn) decider(id string) string {
	for id != "" && t.process.Plan.Node(id).Reduce.Op == protocol.Coalesce {
		id = t.node(id).chosen
	}
	return id
}

func (t *turn) consider(node *protocol.Node) {
	state := &t.nodes[node.Index]
	if when := node.When; when != nil && t.node(when.Node).outcome != outcomeOf(when.Outcome) {
		state.status = NodeSkipped
		t.emit(&ev.NodeSkipped{NodeId: node.ID, WhenNodeId: when.Node, Wanted: outcomeOf(when.Outcome), Emitted: t.node(when.Node).outcome})
		t.dropWaiting(node, ev.DropCause_DROP_CAUSE_SKIPPED)
		return
	}
	if node.Review == nil {
		step := t.reduce(node)
		*state = turnNode{NodeEvaluated, step.Outcome, step.Aggregate, step.ChosenNodeId}
		t.emit(step)
		return
	}
	state.status = NodeOpen
	t.emit(&ev.NodeOpened{NodeId: node.ID, Deadline: timestamppb.New(t.now.Add(t.process.Plan.Deadline))})
	for seat := t.reserve(node); int(seat) < node.Review.Count; seat++ {
		t.emit(&ev.SeatOpened{NodeId: node.ID, Seat: seat + 1})
	}
}

func (t *turn) reduce(node *protocol.Node) *ev.ReducerEvaluated {
	reducer := node.Reduce
	step := &ev.ReducerEvaluated{NodeId: node.ID, Op: reducer.Op, ConfigJson: string(reducer.Config)}
	var result protocol.Reduction
	if reducer.Op == protocol.Coalesce {
		outcomes := make([]protocol.Outcome, len(reducer.Inputs))
		for i, id := range reducer.Inputs {
			outcomes[i] = protocol.Outcome(events.Word(t.node(id).outcome))
			step.Inputs = append(step.Inputs, &ev.ReducerInput{NodeId: id, Outcome: t.node(id).outcome})
		}
		result = reducer.Outcomes(outcomes)
	} else {
		var values []string
		values, step.Inputs = t.fieldValues(t.process.Plan.Node(reducer.Inputs[0]), reducer.Field)
		result = reducer.Values(values)
	}
	step.AcceptMatches, step.RejectMatches = uint32(result.AcceptMatches), uint32(result.RejectMatches)
	step.Aggregate, step.ChosenNodeId, step.Outcome = result.Aggregate, result.Chosen, outcomeOf(result.Outcome)
	return step
}

// fieldValues returns one field of each response to a review node, by seat. A
// skipped node has none.
func (t *turn) fieldValues(input *protocol.Node, field string) (values []string, inputs []*ev.ReducerInput) {
	if t.nodes[input.Index].status != NodeCompleted {
		return nil, nil
	}
	for _, assignment := range t.process.seats(input) {
		answer := t.process.Answer(assignment.Id)
		if assignment.Id == t.answerID {
			answer = t.answer
		}
		value := FieldOf(answer, field)
		recorded := &ev.ReducerInput{AssignmentId: assignment.Id, ValueJson: value}
		if len(value) > maxInlineValueBytes {
			sum := sha256.Sum256([]byte(value))
			recorded.ValueJson, recorded.ValueSha256 = "", hex.EncodeToString(sum[:])
		}
		values, inputs = append(values, value), append(inputs, recorded)
	}
	return values, inputs
}

// FieldOf returns the canonical JSON of one top-level field of a recorded
// response, or "null" if it has no such field.
func FieldOf(answer *ev.Answer, field string) string {
	response, _ := jsondoc.ParseJSON([]byte(answer.GetResponseJson()))
	if value := response.Get(field); value != nil {
		return string(value.Canonical())
	}
	return "null"
}

// abort ends the process before its nodes have settled. Claims and reserved seats are closed,
// except those that this turn has already ended.
func (t *turn) abort(alreadyEnded []*v1.Assignment, ended *ev.ProcessEnded) {
	for _, assignment := range t.process.Progress.Assignments {
		if (assignment.Status == Held || assignment.Status == Reserved) && !slices.Contains(alreadyEnded, assignment) {
			t.emit(&ev.ClaimClosed{AssignmentId: assignment.Id})
		}
	}
	for _, node := range t.process.Progress.Nodes {
		if node.Status == NodeOpen {
			t.emit(&ev.NodeClosed{NodeId: node.Id})
		}
	}
	t.emit(ended)
}

// outcomeOf returns the stored form of an outcome of the language.
func outcomeOf(outcome protocol.Outcome) ev.Outcome {
	switch outcome {
	case protocol.Accept:
		return ev.Outcome_OUTCOME_ACCEPT
	case protocol.Reject:
		return ev.Outcome_OUTCOME_REJECT
	default:
		return ev.Outcome_OUTCOME_UNRESOLVED
	}
}
