// Package template owns the ready-made protocols. Each expands to an ordinary,
// commented document that validates without warnings. It is pure.
package template

import (
	"fmt"
	"slices"

	"github.com/assize/assize/internal/protocol"
)

// A Template is one shape of protocol.
type Template struct {
	Name, Description string
	// Seats is the default number of seats of each review node.
	Seats []int

	title string
	// stages names the review nodes, given how many seat counts were asked for.
	stages func(asked int) []stage
	// finish writes the reducers that follow the stages, and returns the output.
	finish func(d *draft) string
}

// A stage is a review node, and the reducer that reads it if there is one.
type stage struct {
	id, title, comment string
	reducer            string
	when               *protocol.When
	reads              []string
	solo               bool // it always has one seat
	escalates          bool // a tie is unresolved, rather than a reject
	lenient            bool // uncertain counts as a pass
	hosted             bool // a model fills its seats
	scored             bool // it asks for a score, and accept and reject are bounds on the mean

	seats, accept, reject int
	eligibility           string // as YAML
}

const minTiers, maxTiers = 2, 7

// All returns the templates, simplest first.
func All() []Template {
	return []Template{{
		Name: "single", title: "One reviewer", Seats: []int{1},
		Description: "One reviewer decides: pass accepts, fail rejects, and uncertain leaves it unresolved.",
		stages: func(int) []stage {
			return []stage{{id: "review", title: "Review", comment: "One reviewer decides.", reducer: "decision", solo: true}}
		},
		finish: lastReducer,
	}, {
		Name: "parallel_k_of_n", title: "Panel", Seats: []int{3},
		Description: "An independent panel votes: enough passes accept, enough fails reject, and anything else is unresolved.",
		stages: func(int) []stage {
			return []stage{{id: "panel", title: "Panel", comment: "Each reviewer answers without seeing the others.", reducer: "decision"}}
		},
		finish: lastReducer,
	}, {
		Name: "panel_with_meta_review", title: "Panel with a meta-review", Seats: []int{3, 1},
		Description: "A panel reports; then one meta-reviewer reads the reports and decides alone.",
		stages: func(int) []stage {
			return []stage{
				{id: "panel", title: "Panel", comment: "The panel advises: its votes are not counted."},
				{id: "meta_review", title: "Meta-review", comment: "One reviewer reads the panel's reports and decides.", reducer: "decision", reads: []string{"panel"}, solo: true},
			}
		},
		finish: lastReducer,
	}, {
		Name: "sequential_escalation", title: "Escalation", Seats: []int{3, 1},
		Description: "Two to seven tiers vote in turn. The first to accept or reject decides; on a split the next reads the reports so far.",
		stages:      tiers,
		finish: func(d *draft) string {
			var reducers []string
			for _, s := range d.stages {
				reducers = append(reducers, s.reducer)
			}
			return d.coalesce("The first tier to accept or reject decides.", reducers...)
		},
	}, {
		Name: "triage_then_panel", title: "Triage, then a panel", Seats: []int{1, 3},
		Description: "One reviewer screens: fail rejects, and pass or uncertain sends the subject to a panel, which decides.",
		stages: func(int) []stage {
			return []stage{
				{id: "triage", title: "Triage", comment: "One reviewer rejects the subject or passes it on.", reducer: "triage_result", solo: true, lenient: true},
				{id: "panel", title: "Panel", comment: "Runs only if triage passed the subject on.", reducer: "panel_result", when: &protocol.When{Node: "triage_result", Outcome: protocol.Accept}},
			}
		},
		finish: func(d *draft) string {
			triage := d.stages[0]
			triage.reducer, triage.when = "triage_rejection", &protocol.When{Node: triage.reducer, Outcome: protocol.Reject}
			d.kOfN(triage, "Repeats a rejection only. Reading triage_result below would accept whenever the panel splits.")
			return d.coalesce("The panel decides, unless triage rejected.", d.stages[1].reducer, triage.reducer)
		},
	}, {
		Name: "scored_panel", title: "Scored panel", Seats: []int{3},
		Description: "An independent panel gives scores from 1 to 10. Their mean decides, and ranks the subjects.",
		stages: func(int) []stage {
			return []stage{{id: "panel", title: "Panel", comment: "Each reviewer scores without seeing the others.", reducer: "decision", scored: true}}
		},
		finish: lastReducer,
	}, {
		Name: "hosted_judge", title: "A model, then people", Seats: []int{1, 1},
		Description: "A hosted model judges each subject. When it is uncertain, people decide without seeing its report.",
		stages: func(int) []stage {
			return []stage{
				{id: "judge", title: "Model", comment: "The engine asks a model about every subject.", reducer: "judge_result", hosted: true, escalates: true},
				{
					id: "people", title: "People", comment: "Runs only if the model did not decide.", reducer: "people_result",
					when: &protocol.When{Node: "judge_result", Outcome: protocol.Unresolved},
				},
			}
		},
		finish: func(d *draft) string {
			return d.coalesce("The model decides, or else the people.", d.stages[0].reducer, d.stages[1].reducer)
		},
	}}
}

func lastReducer(d *draft) string { return d.stages[len(d.stages)-1].reducer }

func tiers(asked int) []stage {
	stages := make([]stage, min(max(asked, minTiers), maxTiers))
	for i := range stages {
		id := fmt.Sprintf("tier_%d", i+1)
		stages[i] = stage{id: id, title: fmt.Sprintf("Tier %d", i+1), comment: "Every subject starts here.", reducer: id + "_result", escalates: true}
		if i > 0 {
			before := stages[i-1]
			stages[i].comment = "Runs only if the tier before was split, and reads the reports so far."
			stages[i].when = &protocol.When{Node: before.reducer, Outcome: protocol.Unresolved}
			stages[i].reads = append(slices.Clone(before.reads), before.id)
		}
	}
	return stages
}
