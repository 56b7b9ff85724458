// Package stats owns the arithmetic of reports: the measures of protocols,
// reviewers and assistance, and the ranking of subjects. It reads nothing
// itself, and is given only finished processes.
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

// NewTally returns a tally of nothing.
func NewTally() *Tally {
	return &Tally{map[string]*protocolTally{}, map[string]*reviewerTally{}, map[protocol.Model]*assistanceTally{}, aggregate.Once{}}
}

// AddOutcome counts a finished, current process toward its protocol's measures.
func (t *Tally) AddOutcome(p *aggregate.Process) {
	if t.protocols[p.Plan.ID] == nil {
		t.protocols[p.Plan.ID] = &protocolTally{
			title: p.Plan.Title, statuses: map[ev.ProcessStatus]uint64{}, outcomes: map[ev.Outcome]uint64{}, reliability: reliability{},
		}
	}
	t.protocols[p.Plan.ID].add(p)
}

// AddReviewers counts a finished process toward the measures of its reviewers and their assistance.
// Processes must come newest first. Only a current one counts toward agreement and reliability.
func (t *Tally) AddReviewers(p *aggregate.Process, current bool) {
	assisted := map[protocol.Model][]*v1.Assignment{}
	for _, assignment := range p.Progress.Assignments {
		first := t.once.Counts(assignment)
		if !first && !current {
			continue
		}
		var measured []*answers
		if assignment.UserId != "" {
			if t.reviewers[assignment.UserId] == nil {
				t.reviewers[assignment.UserId] = new(reviewerTally)
			}
			if measured = append(measured, &t.reviewers[assignment.UserId].answers); first {
				t.reviewers[assignment.UserId].claims.add(assignment)
			}
		}
		if assignment.Status != aggregate.Answered {
			continue
		}
		// An answer with neither a user nor a model is left out, so that it does not count as unassisted
		// human work.
		if model := aggregate.ModelBehind(assignment, p.Answer(assignment.Id)); assignment.UserId != "" || model.Model != "" {
			if t.assistance[model] == nil {
				t.assistance[model] = &assistanceTally{reliability: reliability{}}
			}
			assisted[model], measured = append(assisted[model], assignment), append(measured, &t.assistance[model].answers)
		}
		for _, of := range measured {
			if first {
				of.times = append(of.times, assignment.EndedAt.AsTime().Sub(assignment.ClaimedAt.AsTime()))
			}
			if current {
				of.addAgreement(p, assignment)
			}
		}
	}
	for model, answered := range assisted {
		if current {
			t.assistance[model].reliability.add(p, answered)
		}
	}
}

func (t *protocolTally) add(p *aggregate.Process) {
	progress := p.Progress
	t.statuses[progress.Status]++
	if progress.Status == aggregate.Completed {
		t.outcomes[progress.Outcome]++
		t.times = append(t.times, progress.EndedAt.AsTime().Sub(progress.StartedAt.AsTime()))
	}
	t.escalation.add(slices.ContainsFunc(p.Plan.Nodes, func(node *protocol.Node) bool {
		return node.When != nil && progress.Nodes[node.Index].Deadline != nil // only opening gives a node a deadline
	}))
	var answered []*v1.Assignment
	for _, assignment := range progress.Assignments {
		t.claims.add(assignment)
		if assignment.Status == aggregate.Answered {
			answered = append(answered, assignment)
		}
	}
	t.reliability.add(p, answered)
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
