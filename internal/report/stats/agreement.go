package stats

import (
	"cmp"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
)

// A rater is a user or, without one, a model.
type rater struct{ userID, provider, model string }

func raterOf(vote aggregate.Vote) rater {
	if vote.Assignment.UserId != "" {
		return rater{userID: vote.Assignment.UserId}
	}
	return rater{provider: vote.Model.Provider, model: vote.Model.Model}
}

// Names gives a user's name, by their id.
type Names func(userID string) string

func (n Names) of(r rater) string {
	if r.userID == "" {
		return r.provider + "/" + r.model
	}
	return n(r.userID)
}

func (n Names) compare(a, b rater) int {
	return cmp.Or(cmp.Compare(n.of(a), n.of(b)), cmp.Compare(a.userID, b.userID))
}

// An Agreement compares the raters and the review nodes of one protocol, one process at a time.
type Agreement struct {
	// fields has one reading for each field of a node, and nodes one for each node.
	fields, nodes []*reading
	raters        numbering[rater]
	values        numbering[string]
	cells         map[pairCell]uint32
	outcomes      map[outcomeCell]uint32
}

// A pair is two raters of a field, by their numbers.
type pair struct{ field, first, second uint32 }

type pairCell struct {
	pair
	values [2]uint32
}

type outcomeCell struct {
	first, second int
	outcomes      [2]ev.Outcome
}

// NewAgreement returns an empty Agreement.
func NewAgreement(plan *aggregate.Plan) *Agreement {
	a := &Agreement{fields: fieldsOf(plan), cells: map[pairCell]uint32{}, outcomes: map[outcomeCell]uint32{}}
	for _, read := range a.fields {
		if !slices.ContainsFunc(a.nodes, func(other *reading) bool { return other.nodeID == read.nodeID }) {
			a.nodes = append(a.nodes, read)
		}
	}
	return a
}

// fieldsOf returns the first reading of each field of each node.
func fieldsOf(plan *aggregate.Plan) (fields []*reading) {
	for _, read := range (readings{}).of(plan) {
		if !slices.ContainsFunc(fields, func(other *reading) bool { return other.nodeID == read.nodeID && other.field == read.field }) {
			fields = append(fields, read)
		}
	}
	return fields
}

// Add counts a current process. Seats that one hosted model fills are not compared with each other.
func (a *Agreement) Add(ballot aggregate.Ballot) {
	for field, read := range a.fields {
		given := make([][2]uint32, 0, 8) // a rater and a value
		for _, vote := range ballot.Votes {
			if vote.Assignment.NodeId != read.nodeID || !hasAuthor(vote) {
				continue
			}
			own := [2]uint32{a.raters.of(raterOf(vote)), a.values.of(shorten(vote.Values[read.place]))}
			for _, other := range given {
				if other[0] < own[0] {
					a.cells[pairCell{pair{uint32(field), other[0], own[0]}, [2]uint32{other[1], own[1]}}]++
				} else if own[0] < other[0] {
					a.cells[pairCell{pair{uint32(field), own[0], other[0]}, [2]uint32{own[1], other[1]}}]++
				}
			}
			given = append(given, own)
		}
	}
	for second, read := range a.nodes {
		for first, other := range a.nodes[:second] {
			if outcomes := [2]ev.Outcome{verdict(ballot, other), verdict(ballot, read)}; outcomes[0] != 0 && outcomes[1] != 0 &&
				!waitsFor(ballot.Plan, read, other) && !waitsFor(ballot.Plan, other, read) {
				a.outcomes[outcomeCell{first, second, outcomes}]++
			}
		}
	}
}

// waitsFor reports whether one node opens only at a given outcome of the other. That outcome is then the
// same whenever both were answered, so comparing the two says nothing.
func waitsFor(plan *aggregate.Plan, read, other *reading) bool {
	when := plan.Node(read.nodeID).When
	return when != nil && when.Node == other.reducer.ID
}

// verdict returns what a reducer made of a node's answers, or 0 if it has had none.
func verdict(ballot aggregate.Ballot, read *reading) ev.Outcome {
	if ballot.Progress.Nodes[ballot.Plan.Node(read.nodeID).Index].Status != aggregate.NodeCompleted {
		return 0
	}
	return ballot.Progress.Nodes[read.reducer.Index].Outcome
}

// Pairs returns up to limit pairs of raters, those with the most answers in common first, and how many
// there are.
func (a *Agreement) Pairs(limit int, names Names) (shown []*v1.Comparison, total int) {
	answers := map[pair]uint32{}
	for cell, count := range a.cells {
		answers[cell.pair] += count
	}
	type counted struct {
		pair
		answers uint32
	}
	all := make([]counted, 0, len(answers))
	for p, count := range answers {
		all = append(all, counted{p, count})
	}
	slices.SortFunc(all, func(a, b counted) int {
		return cmp.Or(cmp.Compare(b.answers, a.answers), cmp.Compare(a.field, b.field), cmp.Compare(a.first, b.first), cmp.Compare(a.second, b.second))
	})
	all = all[:min(limit, len(all))]
	tables := make(map[pair]Confusion, len(all))
	for _, p := range all {
		tables[p.pair] = Confusion{}
	}
	for cell, count := range a.cells {
		if table := tables[cell.pair]; table != nil {
			values := [2]string{a.values.values[cell.values[0]], a.values.values[cell.values[1]]}
			if _, _, swapped := a.ratersOf(cell.pair, names); swapped {
				values[0], values[1] = values[1], values[0]
			}
			table[values] = count
		}
	}
	for _, p := range all {
		first, second, _ := a.ratersOf(p.pair, names)
		compared, read := tables[p.pair].Compare(names.of(first), names.of(second)), a.fields[p.field]
		compared.UserIds, compared.NodeId, compared.Field = []string{first.userID, second.userID}, read.nodeID, read.field
		shown = append(shown, compared)
	}
	return shown, len(answers)
}

// ratersOf returns a pair in the order of their names, which may not be that of their numbers.
func (a *Agreement) ratersOf(p pair, names Names) (first, second rater, swapped bool) {
	if first, second = a.raters.values[p.first], a.raters.values[p.second]; names.compare(first, second) > 0 {
		return second, first, true
	}
	return first, second, false
}

// Nodes compares every two review nodes that have both been answered in some process.
func (a *Agreement) Nodes() (shown []*v1.Comparison) {
	for first, read := range a.nodes {
		for second, other := range a.nodes {
			table := Confusion{}
			for cell, count := range a.outcomes {
				if cell.first == first && cell.second == second {
					table.AddWords(events.Word(cell.outcomes[0]), events.Word(cell.outcomes[1]), count)
				}
			}
			if len(table) > 0 {
				shown = append(shown, table.Compare(read.nodeID, other.nodeID))
			}
		}
	}
	return shown
}
