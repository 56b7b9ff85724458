package aggregate

import (
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/protocol"
)

// A Vote is as much of an answer as statistics need.
type Vote struct {
	Assignment *v1.Assignment
	// Model is the one behind the answer, if any.
	Model protocol.Model
	// Values has the canonical JSON of each field that Plan.FieldsRead gives for the node.
	Values []string
}

// VoteOf returns the vote in an assignment's answer.
func (plan *Plan) VoteOf(assignment *v1.Assignment, answer *ev.Answer) Vote {
	vote := Vote{Assignment: assignment, Model: ModelBehind(assignment, answer)}
	for _, field := range plan.FieldsRead(assignment.NodeId) {
		vote.Values = append(vote.Values, FieldOf(answer, field))
	}
	return vote
}

// A Ballot is a process with its votes, in the order of their claims, and none of its texts.
type Ballot struct {
	Plan     *Plan
	Progress *v1.Process
	Votes    []Vote
}

// Ballot returns the process's votes.
func (p *Process) Ballot() Ballot {
	ballot := Ballot{Plan: p.Plan, Progress: p.Progress}
	for _, assignment := range p.Progress.Assignments {
		if assignment.Status == Answered {
			ballot.Votes = append(ballot.Votes, p.Plan.VoteOf(assignment, p.Answer(assignment.Id)))
		}
	}
	return ballot
}

// Score returns a threshold node's exact value, or "" if it has none. While the process runs and the
// node waits, that is the value of the votes so far. A cancelled process has none.
func (b Ballot) Score(node *protocol.Node) string {
	state := b.Progress.Nodes[node.Index]
	if b.Progress.Status == Cancelled {
		return ""
	}
	if b.Progress.Status != Running || state.Status != NodePending {
		return state.Aggregate
	}
	var values []string
	input := node.Reduce.Inputs[0]
	for _, vote := range b.Votes {
		if vote.Assignment.NodeId == input {
			values = append(values, vote.Values[slices.Index(b.Plan.FieldsRead(input), node.Reduce.Field)])
		}
	}
	return node.Reduce.Values(values).Aggregate
}

// Once holds the carried answers that a report has counted, so that it counts each only in the
// newest process that has it.
type Once map[string]bool

// Counts reports whether to count an assignment. Processes must come newest first. A seat that was
// reserved and never filled is nobody's work, and does not count.
func (o Once) Counts(assignment *v1.Assignment) bool {
	if o[assignment.Id] {
		return false
	}
	if assignment.CarriedFromProcessId == "" {
		return true
	}
	if assignment.Status == Answered {
		o[assignment.Id] = true
	}
	return o[assignment.Id]
}
