package protocol_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

func pick[T any](random *rand.Rand, list []T) T { return list[random.IntN(len(list))] }

func TestKOfNAgreesWithNaiveTwin(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		count := 1 + random.IntN(25)
		acceptK := 1 + random.IntN(count)
		rejectK := count + 1 - acceptK + random.IntN(2)
		reducer := mustValidate(t, example(t, "single", "count: 1", fmt.Sprint("count: ", count), "{type: boolean}", `{enum: [1, "1", true, 2, a]}`,
			"eq, value: true}, k: 1", fmt.Sprint("in, value: [1.0, a]}, k: ", acceptK), "false}, k: 1", fmt.Sprint(`"1"}, k: `, rejectK))).Nodes[1].Reduce
		for range 20 {
			var votes []string
			tally := map[string]int{}
			for range count {
				vote := pick(random, []string{`1`, `"1"`, `"1"`, `true`, `2`, `"a"`})
				votes = append(votes, vote)
				tally[vote]++
			}
			want := protocol.Reduction{Outcome: protocol.Unresolved, AcceptMatches: tally[`1`] + tally[`"a"`], RejectMatches: tally[`"1"`]}
			if want.RejectMatches >= rejectK {
				want.Outcome = protocol.Reject
			} else if want.AcceptMatches >= acceptK {
				want.Outcome = protocol.Accept
			}
			if got := reducer.Values(votes); got != want {
				t.Fatalf("%s on %v: got %+v, want %+v", reducer.Config, votes, got, want)
			}
		}
	}
}

func threshold(t *testing.T, aggregate, acceptGTE, rejectLT string) *protocol.Reduce {
	t.Helper()
	return mustValidate(t, example(t, "scored", "aggregate: median, accept_gte: 4, reject_lt: 3",
		fmt.Sprintf("aggregate: %s, accept_gte: %s, reject_lt: %s", aggregate, acceptGTE, rejectLT))).Nodes[1].Reduce
}

// The twin counts in whole tenths, where nothing can round.
func TestThresholdAgreesWithNaiveTwin(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	tenths := func(n int) string { return strconv.FormatFloat(float64(n)/10, 'f', -1, 64) }
	for range 100 {
		how, low := pick(random, []string{"mean", "median", "min", "max"}), random.IntN(7)-3
		high := low + random.IntN(3)
		reducer := threshold(t, how, tenths(high), tenths(low))
		for range 30 {
			var scores []int
			var values []string
			for range 1 + random.IntN(8) {
				score := random.IntN(13) - 6
				scores, values = append(scores, score), append(values, tenths(score))
			}
			slices.Sort(scores)
			for how == "median" && len(scores) > 2 {
				scores = scores[1 : len(scores)-1]
			}
			if end, ok := map[string]int{"min": 0, "max": len(scores) - 1}[how]; ok {
				scores = scores[end : end+1]
			}
			sum, want := 0, protocol.Unresolved
			for _, score := range scores {
				sum += score
			}
			if sum >= high*len(scores) {
				want = protocol.Accept
			} else if sum < low*len(scores) {
				want = protocol.Reject
			}
			got := reducer.Values(values)
			if value, ok := new(big.Rat).SetString(got.Aggregate); !ok || got.Outcome != want || value.Cmp(big.NewRat(int64(sum), int64(10*len(scores)))) != 0 {
				t.Fatalf("%s on %v: got %+v, want %s", reducer.Config, values, got, want)
			}
		}
	}
}

func TestAggregateSpelling(t *testing.T) {
	reducer := threshold(t, "mean", "0.2", "0.2")
	for values, want := range map[string]string{
		"0.1 0.2 0.3": "accept 0.2", "1 1 2": "accept 4/3", "4 4": "accept 4", "-1e-7": "reject -0.0000001",
		"": "unresolved ", "1 true": "unresolved ", "1e999999999": "unresolved ",
	} {
		if got := reducer.Values(strings.Fields(values)); string(got.Outcome)+" "+got.Aggregate != want {
			t.Errorf("%q: got %+v, want %s", values, got, want)
		}
	}
}

func TestCoalesceOnEveryPair(t *testing.T) {
	reducer := mustValidate(t, example(t, "escalation")).Node("final").Reduce
	outcomes := []protocol.Outcome{protocol.Accept, protocol.Reject, protocol.Unresolved, ""}
	for i, first := range outcomes {
		for j, second := range outcomes {
			want := protocol.Reduction{Outcome: protocol.Unresolved}
			if i < 2 {
				want = protocol.Reduction{Outcome: first, Chosen: "panel_decision"}
			} else if j < 2 {
				want = protocol.Reduction{Outcome: second, Chosen: "expert_decision"}
			}
			if got := reducer.Outcomes([]protocol.Outcome{first, second}); got != want {
				t.Errorf("%q, %q: got %+v, want %+v", first, second, got, want)
			}
		}
	}
}

func flatten(v *jsondoc.Value) []*jsondoc.Value {
	all := []*jsondoc.Value{v}
	for _, item := range v.Items {
		all = append(all, flatten(item)...)
	}
	for _, m := range v.Members {
		all = append(all, flatten(m.Value)...)
	}
	return all
}

// mutate replaces, removes or adds one value, drawing on the document itself and on awkward values.
func mutate(random *rand.Rand, document []byte) []byte {
	doc, _ := jsondoc.ParseJSON(document)
	if doc == nil {
		return document
	}
	awkward, _ := jsondoc.Parse([]byte(`[null, true, 0, -1, 2.5, 1e300, "", "#", "#/properties/verdict", coalesce, threshold, agent, in, [], {}, [[]], {"": {a: 1}}]`))
	target, donor := pick(random, flatten(doc)), pick(random, flatten(pick(random, []*jsondoc.Value{doc, awkward})))
	if random.IntN(2) == 0 { // a donor of the same kind often passes the schema, and reaches the static rules
		donor = pick(random, slices.DeleteFunc(flatten(doc), func(v *jsondoc.Value) bool { return v.Kind != target.Kind }))
	}
	donor, _ = jsondoc.ParseJSON(donor.JSON())
	switch choice := random.IntN(3); {
	case choice == 0 && len(target.Members) > 0:
		i := random.IntN(len(target.Members))
		target.Members = slices.Delete(target.Members, i, i+1)
	case choice == 1 && target.Kind == jsondoc.Object:
		key := pick(random, strings.Fields("$ref $id $anchor when title conflicts type enum const items anyOf not required dependentRequired uniqueItems format pattern minimum"))
		target.Members = append(target.Members, jsondoc.Member{Key: key, Value: donor})
	case choice == 1 && target.Kind == jsondoc.Array:
		target.Items = append(target.Items, donor)
	default:
		*target = *donor
	}
	return doc.JSON()
}

// checkDocument holds the contracts of Validate and Load, and reports whether source is valid.
func checkDocument(t *testing.T, source []byte) bool {
	t.Helper()
	p, problems := protocol.Validate(source)
	if (p == nil) != slices.ContainsFunc(problems, func(p protocol.Problem) bool { return p.Severity == "error" }) {
		t.Fatalf("protocol %v with problems %v: %s", p, problems, source)
	}
	if slices.ContainsFunc(problems, func(p protocol.Problem) bool { return p.Line < 1 || p.Column < 1 || p.Message == "" }) {
		t.Fatalf("a problem lacks a position or a message: %v: %s", problems, source)
	}
	if p != nil {
		source = p.JSON
	}
	loaded, err := protocol.Load(source)
	if p != nil && (err != nil || loaded.Hash != p.Hash) {
		t.Fatalf("valid, but does not load the same (%v): %s", err, source)
	}
	if err == nil {
		run(t, loaded)
	}
	return p != nil
}

func run(t *testing.T, p *protocol.Protocol) {
	t.Helper()
	response, _ := jsondoc.ParseJSON([]byte(`{"verdict":"pass","score":[1,1],"":{}}`))
	settled := map[string]bool{}
	for _, n := range p.Order {
		if slices.ContainsFunc(n.Dependencies, func(id string) bool { return !settled[id] }) {
			t.Fatalf("%s is ordered before a dependency: %s", n.ID, p.JSON)
		}
		settled[n.ID] = true
		if n.Review != nil {
			n.Review.Rubric.Check(response, protocol.Dialect1)
			n.Review.Rubric.Check(response, protocol.Dialect2)
		} else {
			n.Reduce.Values([]string{"1", "2"})
		}
	}
	if len(settled) != len(p.Nodes) || p.Node(p.Output).Reduce == nil {
		t.Fatalf("cannot finish: %s", p.JSON)
	}
}

func TestMutatedDocuments(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	cases := slices.DeleteFunc(validationCases(t), func(c validationCase) bool { return !c.Valid })
	valid := 0
	for range 1500 {
		document := []byte(pick(random, cases).Document)
		for range 1 + random.IntN(2) {
			document = mutate(random, document)
		}
		if checkDocument(t, document) {
			valid++
		}
	}
	t.Logf("%d mutants were valid", valid)
	if valid < 50 {
		t.Errorf("only %d mutants were valid, too few to say anything about Load", valid)
	}
}

func FuzzValidate(f *testing.F) {
	for _, name := range []string{"single", "scored", "escalation"} {
		f.Add(example(f, name))
	}
	f.Fuzz(func(t *testing.T, source []byte) { checkDocument(t, source) })
}
