package aggregate

import (
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// A Rehearsal runs a plan on given responses. It uses the same decision code as a real process,
// but has no people, eligibility or time.
type Rehearsal struct {
	// Process is the state so far.
	Process *Process
	// Events is all that has happened.
	Events []*ev.Event
}

// Rehearse starts a plan under the latest rules.
func Rehearse(plan *Plan) (*Rehearsal, error) { return RehearseUnder(plan, events.RulesVersion) }

// RehearseUnder starts a plan under one version of the rules.
func RehearseUnder(plan *Plan, rulesVersion uint32) (*Rehearsal, error) {
	r := &Rehearsal{Process: New(plan)}
	r.Process.StartsUnder = rulesVersion
	return r, r.play(func(t *turn) {
		t.emit(&ev.ProcessStarted{ProtocolId: plan.ID, ProtocolHash: plan.Hash, Subject: new(ev.Subject)})
		t.settle()
	})
}

// Open returns the nodes that wait for responses, dependencies first.
func (r *Rehearsal) Open() []*protocol.Node {
	var open []*protocol.Node
	for _, node := range r.Process.Plan.Order {
		if r.Process.Progress.Nodes[node.Index].Status == NodeOpen {
			open = append(open, node)
		}
	}
	return open
}

// Complete fills the next seat of an open node, hosted or not. A response that fails the node's
// response_schema is refused and changes nothing. The rest of the rubric is not checked, because
// no reducer reads it.
func (r *Rehearsal) Complete(nodeID, responseJSON string) error {
	return r.fill(nodeID, responseJSON, func(jsondoc.Problem) bool { return false })
}

// Vote is like Complete, but the response may leave out the fields that no reducer reads.
func (r *Rehearsal) Vote(nodeID, responseJSON string) error {
	fields := r.Process.Plan.FieldsRead(nodeID)
	return r.fill(nodeID, responseJSON, func(problem jsondoc.Problem) bool {
		return problem.Code == "missing_key" && !slices.ContainsFunc(fields, func(field string) bool { return problem.Path == jsondoc.Child("/response", field) })
	})
}

func (r *Rehearsal) fill(nodeID, responseJSON string, excused func(jsondoc.Problem) bool) error {
	p := r.Process
	node := p.Plan.Node(nodeID)
	if node == nil || p.Progress.Nodes[node.Index].Status != NodeOpen {
		return refusal.NodeNotOpen.New("%.80q is not an open review node", nodeID)
	}
	var problems refusal.Problems
	response := Canonicalize(&problems, "/response", &responseJSON)
	checkResponse(&problems, &node.Review.Rubric, p.Rules().Dialect, responseJSON, response)
	problems = slices.DeleteFunc(problems, excused)
	if err := problems.Refuse(refusal.InvalidResponse, "the response does not meet the node's response_schema"); err != nil {
		return err
	}
	claimed := &ev.SeatClaimed{AssignmentId: strconv.Itoa(len(p.records) + 1), NodeId: nodeID, Seat: 1}
	for _, seat := range p.seats(node) {
		if seat != nil {
			claimed.Seat++
		}
	}
	if err := r.play(func(t *turn) { t.emit(claimed) }); err != nil {
		return err
	}
	return r.play(func(t *turn) {
		t.submit(node, &ev.ResponseSubmitted{AssignmentId: claimed.AssignmentId, Answer: &ev.Answer{ResponseJson: responseJSON}})
	})
}

func (r *Rehearsal) play(move func(*turn)) error {
	t := r.Process.turn(time.Time{})
	move(t)
	r.Events = append(r.Events, t.events...)
	return r.Process.Apply(&ev.Commit{RulesVersion: r.Process.Rules().Version, Time: timestamppb.New(t.now), Events: t.events})
}
