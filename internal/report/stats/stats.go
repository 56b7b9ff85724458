// Package stats owns the arithmetic of reports: the measures of protocols,
// reviewers and assistance, and how raters agree with each other and with known
// answers. It reads nothing itself.
package stats

import (
	"cmp"
	"maps"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/protocol"
)

// A Tally gathers statistics one process at a time.
type Tally struct {
	protocols  map[string]*protocolTally
	reviewers  map[string]*reviewerTally
	assistance map[protocol.Model]*assistanceTally
	once       aggregate.Once
	readings   readings
}

type protocolTally struct {
	title       string
	statuses    map[ev.ProcessStatus]uint64
	outcomes    map[ev.Outcome]uint64 // of completed processes
	escalation  rate
	times       durations
	claims      claims
	reliability reliability
}

type reviewerTally struct {
	claims  claims
	answers answers
}

type assistanceTally struct {
	answers     answers
	reliability reliability
}

// NewTally returns an empty Tally.
func NewTally() *Tally {
	return &Tally{map[string]*protocolTally{}, map[string]*reviewerTally{}, map[protocol.Model]*assistanceTally{}, aggregate.Once{}, readings{}}
}

// AddOutcome counts a finished, current process toward its protocol's measures.
func (t *Tally) AddOutcome(p aggregate.Ballot) {
	if t.protocols[p.Plan.ID] == nil {
		t.protocols[p.Plan.ID] = &protocolTally{
			title: p.Plan.Title, statuses: map[ev.ProcessStatus]uint64{}, outcomes: map[ev.Outcome]uint64{}, reliability: reliability{},
		}
	}
	t.protocols[p.Plan.ID].add(p, t.readings.of(p.Plan))
}

// AddReviewers counts a finished process toward the measures of its reviewers and their assistance.
// Processes must come newest first. Only a current one counts toward agreement and reliability.
func (t *Tally) AddReviewers(p aggregate.Ballot, current bool) {
	votes, models := p.Votes, make([]protocol.Model, 0, 2)
	for _, assignment := range p.Progress.Assignments {
		first, answered := t.once.Counts(assignment), len(votes) > 0 && votes[0].Assignment == assignment
		var vote aggregate.Vote
		if answered {
			vote, votes = votes[0], votes[1:]
		}
		if !first && !current {
			continue
		}
		measured := make([]*answers, 0, 2)
		if assignment.UserId != "" {
			reviewer := entry(t.reviewers, assignment.UserId)
			if measured = append(measured, &reviewer.answers); first {
				reviewer.claims.add(assignment)
			}
		}
		if !answered {
			continue
		}
		if hasAuthor(vote) {
			if measured = append(measured, &entry(t.assistance, vote.Model).answers); current && !slices.Contains(models, vote.Model) {
				models = append(models, vote.Model)
			}
		}
		for _, of := range measured {
			if first {
				of.times = append(of.times, assignment.EndedAt.AsTime().Sub(assignment.ClaimedAt.AsTime()))
			}
			if current {
				of.addAgreement(vote, p.Votes)
			}
		}
	}
	for _, model := range models {
		of := t.assistance[model]
		if of.reliability == nil {
			of.reliability = reliability{}
		}
		of.reliability.add(t.readings.of(p.Plan), p.Votes, func(vote aggregate.Vote) bool { return vote.Model == model && hasAuthor(vote) })
	}
}

// hasAuthor reports whether a vote has a user or a model. One with neither must not count as unassisted human work.
func hasAuthor(vote aggregate.Vote) bool {
	return vote.Assignment.UserId != "" || vote.Model.Model != ""
}

// entry returns a map's value for a key, which it adds if there is none.
func entry[Key comparable, Value any](in map[Key]*Value, key Key) *Value {
	value := in[key]
	if value == nil {
		value = new(Value)
		in[key] = value
	}
	return value
}

func (t *protocolTally) add(p aggregate.Ballot, read []*reading) {
	progress := p.Progress
	t.statuses[progress.Status]++
	if progress.Status == aggregate.Completed {
		t.outcomes[progress.Outcome]++
		t.times = append(t.times, progress.EndedAt.AsTime().Sub(progress.StartedAt.AsTime()))
	}
	t.escalation.add(slices.ContainsFunc(p.Plan.Nodes, func(node *protocol.Node) bool {
		return node.When != nil && progress.Nodes[node.Index].Deadline != nil // only opening gives a node a deadline
	}))
	for _, assignment := range progress.Assignments {
		t.claims.add(assignment)
	}
	t.reliability.add(read, p.Votes, func(aggregate.Vote) bool { return true })
}

// Statistics returns the measures so far, each list in the order of its ids.
// Reviewers have no names yet.
func (t *Tally) Statistics() *v1.GetStatisticsResponse {
	shown := new(v1.GetStatisticsResponse)
	for _, id := range slices.Sorted(maps.Keys(t.protocols)) {
		of := t.protocols[id]
		shown.Protocols = append(shown.Protocols, &v1.ProtocolStatistics{
			ProtocolId: id, Title: of.title, Processes: of.escalation.total,
			Accepted: of.outcomes[ev.Outcome_OUTCOME_ACCEPT], Rejected: of.outcomes[ev.Outcome_OUTCOME_REJECT],
			Unresolved:   of.outcomes[ev.Outcome_OUTCOME_UNRESOLVED],
			Inconclusive: of.statuses[aggregate.Inconclusive], Cancelled: of.statuses[aggregate.Cancelled],
			Escalation: of.escalation.show(), MedianTimeToDecide: of.times.percentile(50), P90TimeToDecide: of.times.percentile(90),
			Lapses: of.claims.lapses.show(), Declines: of.claims.declines.show(), Reliability: of.reliability.show(),
		})
	}
	for _, id := range slices.Sorted(maps.Keys(t.reviewers)) {
		of := t.reviewers[id]
		shown.Reviewers = append(shown.Reviewers, &v1.ReviewerStatistics{
			UserId: id, Completed: uint64(len(of.answers.times)), Lapses: of.claims.lapses.show(), Declines: of.claims.declines.show(),
			Agreement: of.answers.agreement.show(), MedianTimeToAnswer: of.answers.times.percentile(50),
		})
	}
	for _, model := range slices.SortedFunc(maps.Keys(t.assistance), func(a, b protocol.Model) int {
		return cmp.Or(cmp.Compare(a.Provider, b.Provider), cmp.Compare(a.Model, b.Model))
	}) {
		of := t.assistance[model]
		shown.Assistance = append(shown.Assistance, &v1.AssistanceStatistics{
			Provider: model.Provider, Model: model.Model, Completed: uint64(len(of.answers.times)),
			Agreement: of.answers.agreement.show(), MedianTimeToAnswer: of.answers.times.percentile(50), Reliability: of.reliability.show(),
		})
	}
	return shown
}
