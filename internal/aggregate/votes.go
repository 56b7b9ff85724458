package aggregate

import (
	"cmp"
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
	} else if b.Progress.Status != Running || state.Status != NodePending {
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

// Said returns the assignment that an event ends with an answer, a reason or a count of tokens, and
// the answer, if any. For any other event the id is "".
func Said(event *ev.Event) (assignmentID string, answer *ev.Answer) {
	submitted, carried := event.GetResponseSubmitted(), event.GetAnswerCarried()
	return cmp.Or(submitted.GetAssignmentId(), carried.GetAssignmentId(), event.GetClaimDeclined().GetAssignmentId(), event.GetLeaseFailed().GetAssignmentId()),
		cmp.Or(submitted.GetAnswer(), carried.GetAnswer())
}

// Recall returns as much of a process as reports need, from its progress, its subject's metadata and
// the events for which Said gives an id. Events later than the progress are passed over. The result
// has no other texts, and can be neither advanced nor asked for a bundle.
func Recall(plan *Plan, progress *v1.Process, metadata map[string]string, said []*ev.Event) *Process {
	p := New(plan)
	p.Progress, p.Started = progress, &ev.ProcessStarted{Subject: &ev.Subject{Metadata: metadata}}
	for _, event := range said {
		id, answer := Said(event)
		if assignment := p.Assignment(id); assignment.GetEndedAt() != nil {
			p.records[id] = &record{
				answer: answer, declineReason: event.GetClaimDeclined().GetReason(),
				usage: cmp.Or(event.GetResponseSubmitted().GetUsage(), event.GetLeaseFailed().GetUsage()),
			}
		}
	}
	return p
}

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
