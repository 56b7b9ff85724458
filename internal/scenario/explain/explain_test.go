package explain_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/template"
	"github.com/assize/assize/internal/scenario/explain"
)

// votes are the responses of each node, by seat.
type votes map[string][]string

// rehearse plays votes, all open nodes at once. It returns the first node that
// lacks a vote, or else the path taken and its outcome.
func rehearse(t *testing.T, plan *aggregate.Plan, given votes) (lacking *protocol.Node, path explain.Path, outcome string) {
	r, err := aggregate.Rehearse(plan)
	if err != nil {
		t.Fatal(err)
	}
	for open := r.Open(); len(open) > 0; open = r.Open() {
		path.LongestHours += int(plan.Deadline.Hours())
		for _, node := range open {
			if len(given[node.ID]) < node.Review.Count {
				return node, path, ""
			}
			for _, response := range given[node.ID] {
				if err := r.Complete(node.ID, response); err != nil {
					t.Fatal(err)
				}
				path.Reviews++
			}
		}
	}
	for _, node := range plan.Order {
		if state := r.Process.Progress.Nodes[node.Index]; state.Status != aggregate.NodeSkipped {
			path.Steps = append(path.Steps, explain.Step{Node: node.ID, Outcome: protocol.Outcome(events.Word(state.Outcome))})
		}
	}
	return nil, path, events.Word(r.Process.Progress.Outcome)
}

// agree plays every combination of responses, and holds the explanation to the paths taken.
func agree(t *testing.T, source string, responses []string, check func(given votes, outcome string)) {
	t.Helper()
	p := compile(t, source)
	plan, given := aggregate.NewPlan("", p), votes{}
	taken, ran := map[string]map[string]bool{}, map[explain.Step]bool{}
	var play func()
	var fill func(node *protocol.Node, from int)
	fill = func(node *protocol.Node, from int) {
		before := given[node.ID]
		if len(before) == node.Review.Count {
			play()
			return
		}
		for i := from; i < len(responses); i++ {
			given[node.ID] = append(before[:len(before):len(before)], responses[i])
			fill(node, i)
		}
		given[node.ID] = before
	}
	play = func() {
		lacking, path, outcome := rehearse(t, plan, given)
		if lacking != nil {
			fill(lacking, 0)
			return
		}
		check(given, outcome)
		if taken[outcome] == nil {
			taken[outcome] = map[string]bool{}
		}
		taken[outcome][fmt.Sprint(path)] = true
		for _, step := range path.Steps {
			ran[step], ran[explain.Step{Node: step.Node}] = true, true
		}
	}
	play()
	e := explain.Explain(p)
	for _, ending := range e.Endings {
		want := taken[string(ending.Outcome)]
		if !e.Exact || ending.PathCount != len(want) || len(ending.Paths) != min(len(want), explain.MaxListedPaths) ||
			slices.ContainsFunc(ending.Paths, func(path explain.Path) bool { return !want[fmt.Sprint(path)] }) {
			t.Fatalf("explained %v %v\nrehearsed %v\n%s", ending, e.Caveats, slices.Sorted(maps.Keys(want)), source)
		}
	}
	for _, node := range e.Nodes {
		if slices.Contains(e.Unreachable, node.ID) == ran[explain.Step{Node: node.ID}] ||
			slices.ContainsFunc(node.Rules, func(r explain.Rule) bool { return r.Possible != ran[explain.Step{Node: node.ID, Outcome: r.Outcome}] }) {
			t.Fatalf("explained %v with %v unreachable, but rehearsed %v\n%s", node, e.Unreachable, ran, source)
		}
	}
}

func compile(tb testing.TB, source string) *protocol.Protocol {
	tb.Helper()
	p, problems := protocol.Validate([]byte(source))
	if p == nil {
		tb.Fatalf("%v\n%s", problems, source)
	}
	return p
}

const pass, fail, uncertain = `{"verdict":"pass"}`, `{"verdict":"fail"}`, `{"verdict":"uncertain"}`

func decide(responses []string, accept, reject int) string {
	switch all := strings.Join(responses, ""); {
	case strings.Count(all, pass) >= accept:
		return "accept"
	case strings.Count(all, fail) >= reject:
		return "reject"
	}
	return "unresolved"
}

func TestTemplatesKeepTheirPromises(t *testing.T) {
	try := func(name string, o template.Options, promise func(votes) string) {
		source, err := template.Expand(name, o, nil)
		if err != nil {
			t.Fatal(err)
		}
		agree(t, source, []string{pass, fail, uncertain}, func(given votes, outcome string) {
			if want := promise(given); outcome != want {
				t.Fatalf("%s %+v: %v gave %s, not %s", name, o, given, outcome, want)
			}
		})
	}
	try("single", template.Options{}, func(v votes) string { return decide(v["review"], 1, 1) })
	for _, n := range []int{1, 2, 3, 4, 7} {
		seats := template.Options{Seats: []int{n}}
		for k := 1; k <= n; k++ {
			try("parallel_k_of_n", template.Options{Seats: []int{n}, Accept: []int{k}}, func(v votes) string { return decide(v["panel"], k, n-k+1) })
		}
		try("panel_with_meta_review", seats, func(v votes) string { return decide(v["meta_review"], 1, 1) })
		try("triage_then_panel", seats, func(v votes) string {
			if v["triage"][0] == fail {
				return "reject"
			}
			return decide(v["panel"], n/2+1, n-n/2)
		})
	}
	for _, seats := range [][]int{{3, 1}, {2, 1}, {4, 3}, {1, 3, 5}, {2, 1, 1, 1, 1, 1, 1}} {
		try("sequential_escalation", template.Options{Seats: seats}, func(v votes) string {
			for i, n := range seats {
				if outcome := decide(v[fmt.Sprint("tier_", i+1)], n/2+1, n/2+1); outcome != "unresolved" {
					return outcome
				}
			}
			return "unresolved"
		})
	}
}

func review(id string, seats int, properties, required, prior, more string) string {
	return fmt.Sprintf(`{id: %s, type: review, reviewers: {kind: human, count: %d, independent: true, eligibility: {rule: any_participant}},
  visibility: {prior_nodes: [%s], stage_evidence: false, hidden: []}, rubric: {instructions_md: x, rationale: optional, confidence: optional,
  citations: {min_items: 0}, response_schema: {type: object, required: [%s], properties: {%s}}}%s}`, id, seats, prior, required, properties, more)
}

func threshold(id, input, field, aggregate string, low, high float64, more string) string {
	return fmt.Sprintf("{id: %s, type: reduce, inputs: [%s], op: threshold, config: {field: %s, aggregate: %s, reject_lt: %v, accept_gte: %v}%s}", id, input, field, aggregate, low, high, more)
}

func kOfN(id, input, field string, yes, no, accept, reject int, more string) string {
	return fmt.Sprintf("{id: %s, type: reduce, inputs: [%s], op: k_of_n, config: {field: %s, accept: {predicate: {op: eq, value: %d}, k: %d}, reject: {predicate: {op: eq, value: %d}, k: %d}}%s}",
		id, input, field, yes, accept, no, reject, more)
}

// document ends the nodes with a coalesce of the reducers.
func document(nodes, reducers []string, more string) string {
	return fmt.Sprintf(`{version: tfp.review/v0.1, purpose: acceptance, title: T, subject_kind: submission, output: end, policy: {assignment_timeout_hours: 5},
  nodes: [%s, {id: end, type: reduce, op: coalesce, config: {}, inputs: [%s]%s}]}`, strings.Join(nodes, ",\n  "), strings.Join(reducers, ", "), more)
}

var aggregates = []string{"mean", "median", "min", "max"}

func TestExplainAgreesWithTheAggregateOnRandomProtocols(t *testing.T) {
	domains := []struct {
		schema string
		values []int
	}{
		{"{enum: [1, 2]}", []int{1, 2}}, {"{enum: [1, 2, 5]}", []int{1, 2, 5}}, {"{oneOf: [{const: 1}, {const: 2}, {const: -3}]}", []int{1, 2, -3}},
		{"{type: integer, minimum: 0.5, exclusiveMaximum: 5}", []int{1, 2, 3, 4}},
	}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		domain, fields, panels := domains[random.IntN(len(domains))], []string{"a"}, 1+random.IntN(3)
		if panels == 1 && len(domain.values) < 4 && random.IntN(2) == 0 {
			fields = append(fields, "b")
		}
		var nodes, reducers, responses []string
		for _, a := range domain.values {
			for b := range fields {
				responses = append(responses, fmt.Sprintf(`{"a":%d,"b":%d}`, a, b+1))
			}
		}
		when := func() string {
			if len(reducers) == 0 || random.IntN(2) == 0 {
				return ""
			}
			return fmt.Sprintf(", when: {node: %s, outcome: %s}", reducers[random.IntN(len(reducers))], []string{"accept", "reject", "unresolved"}[random.IntN(3)])
		}
		for panel := range panels {
			id, seats, prior := fmt.Sprint("p", panel), 1+random.IntN(4/panels), ""
			if panel > 0 && random.IntN(3) == 0 {
				prior = fmt.Sprint("p", random.IntN(panel))
			}
			nodes = append(nodes, review(id, seats, "a: "+domain.schema+", b: {enum: [1, 2]}", "a, b", prior, when()))
			for range 1 + random.IntN(4) {
				name, field, k, low := fmt.Sprint("r", len(reducers)), fields[random.IntN(len(fields))], 1+random.IntN(seats+1), float64(random.IntN(16))/4
				node := kOfN(name, id, field, 1, 2, k, max(seats-k+1, 1)+random.IntN(2), when())
				if random.IntN(3) > 0 {
					node = threshold(name, id, field, aggregates[random.IntN(4)], low, low+float64(random.IntN(5))/4, when())
				}
				nodes, reducers = append(nodes, node), append(reducers, name)
			}
		}
		random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		agree(t, document(nodes, reducers, when()), responses, func(votes, string) {})
	}
}

// Past the listed paths, counts are reused; this has enough paths for that.
func TestReusedCountsAgreeWithTheAggregate(t *testing.T) {
	var nodes, reducers []string
	for i := range 6 {
		id, when := fmt.Sprint("p", i), ""
		if i == 4 {
			when = ", when: {node: r1, outcome: reject}"
		}
		reducers = append(reducers, fmt.Sprint("r", i))
		nodes = append(nodes, review(id, 1, "a: {enum: [1, 2, 3]}", "a", "", when), kOfN(reducers[i], id, "a", 1, 2, 1, 1, ""))
	}
	nodes = append(nodes, kOfN("again", "p0", "a", 3, 1, 1, 1, ""))
	agree(t, document(nodes, []string{"r4", "r2", "again", "r5", "r0", "r3", "r1"}, ""), []string{`{"a":1}`, `{"a":2}`, `{"a":3}`}, func(votes, string) {})
}

func TestWideDomains(t *testing.T) {
	for _, c := range []struct {
		schema     string
		aggregates []string
		low, high  float64
		want       string // whether it is exact, and the paths to each outcome
	}{
		{"{type: integer, minimum: 0, maximum: 100}", []string{"mean"}, 50.01, 50.04, "true 1 1 0"},
		{"{type: integer, minimum: 0, maximum: 100}", []string{"mean"}, 50.01, 50.05, "true 1 1 1"},
		{"{type: integer}", []string{"median"}, 50.1, 50.9, "true 1 1 0"},
		{"{type: number}", []string{"median"}, 50.1, 50.9, "true 1 1 1"},
		{"{type: number, minimum: 0, exclusiveMaximum: 1}", []string{"mean"}, 0, 1, "true 0 0 1"},
		{"{type: number}", []string{"min", "max"}, 1, 1, "true 1 2 0"},
		{"{type: integer, minimum: 1, maximum: 5}", []string{"min", "mean"}, 3, 3, "true 1 2 0"},
		{"{type: number}", []string{"min", "mean"}, 1, 1, "false 2 2 0"},
		{"{type: number, multipleOf: 2}", []string{"min"}, 0.5, 1, "false 1 1 1"},
	} {
		nodes := []string{review("p", 25, "a: "+c.schema, "a", "", "")}
		for _, how := range c.aggregates {
			nodes = append(nodes, threshold(how, "p", "a", how, c.low, c.high, ""))
		}
		e := explain.Explain(compile(t, document(nodes, c.aggregates, "")))
		if got := fmt.Sprint(e.Exact, e.Endings[0].PathCount, e.Endings[1].PathCount, e.Endings[2].PathCount); got != c.want {
			t.Errorf("%+v: got %s %v", c, got, e.Caveats)
		}
	}
}

// widest is sixteen nodes: fourteen reducers on one node of 25 seats, over some number of fields.
func widest(schema string, fields int) string {
	var properties, names, nodes, reducers []string
	for i := range fields {
		names = append(names, fmt.Sprint("f", i))
		properties = append(properties, names[i]+": "+schema)
	}
	for i := range 14 {
		reducers = append(reducers, fmt.Sprint("r", i))
		nodes = append(nodes, threshold(reducers[i], "p", names[i%fields], aggregates[i%4], float64(10+i*3), float64(50+i*3), ""))
	}
	return document(append(nodes, review("p", 25, strings.Join(properties, ", "), strings.Join(names, ", "), "", "")), reducers, "")
}

const thousand = "{type: integer, minimum: 0, maximum: 1000}"

func TestPathsAreCountedBeyondTheList(t *testing.T) {
	e := explain.Explain(compile(t, widest(thousand, 14)))
	const all = 4_782_969 // 3^14
	if accept := e.Endings[0]; !e.Exact || accept.PathCount != all/2 || len(accept.Paths) != explain.MaxListedPaths || e.Endings[2].PathCount != 1 {
		t.Errorf("%v: %d paths accept, and %d are listed", e.Caveats, accept.PathCount, len(accept.Paths))
	}
}

func BenchmarkExplain(b *testing.B) {
	for _, c := range []struct {
		name, schema string
		fields       int
	}{
		{"independent", thousand, 14}, {"one_field", thousand, 1}, {"pairs", thousand, 7},
		{"heavy_schema", "{allOf: [" + strings.Repeat("{minimum: -1}, ", 300) + thousand + "]}", 14},
		{"loose_pairs", "{enum: [0, 11, 29, 47, 64, 100]}", 7}, {"loose_triples", "{enum: [0, 29, 47, 100]}", 5},
		{"multiples", "{type: integer, minimum: 0, maximum: 1000, multipleOf: 2}", 7},
		{"far_apart", "{enum: [1e-300, 3, 17.5, 31, 47, 59, 71, 83, 97, 1e300]}", 7},
	} {
		b.Run(c.name, func(b *testing.B) {
			p := compile(b, widest(c.schema, c.fields))
			for b.Loop() {
				explain.Explain(p)
			}
		})
	}
}

func TestMermaidKeepsTitlesAsText(t *testing.T) {
	nodes := []string{review("p", 1, "a: {enum: [1, 2]}", "a", "", `, title: "é\"]\n<b>%%"`), kOfN("r", "p", "a", 1, 2, 1, 1, "")}
	p := compile(t, document(nodes, []string{"r"}, ""))
	chart := explain.Mermaid(p, explain.Explain(p))
	if !strings.Contains(chart, `n0["p<br/>é#34;#93;#10;#60;b#62;#37;#37;<br/>1 seat"]`) || strings.Contains(chart, "unresolved") {
		t.Error(chart)
	}
}
