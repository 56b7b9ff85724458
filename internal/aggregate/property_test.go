package aggregate_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/aggregatetest"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/events"
)

// A stage is review node rN and its reducer dN. Scores are tenths, from 0.1 to 0.5.
type stage struct {
	seats            int
	op               string // "k_of_n", or a threshold's aggregate
	accept, reject   int    // each side's k, or the cut-offs in tenths
	when             int    // an earlier stage, or -1
	outcome          string
	reducerWhen      bool
	prior            int // an earlier stage whose reports it reads, or -1
	sharesItsReports bool
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomStages(random *rand.Rand) []stage {
	stages := make([]stage, 1+random.IntN(4))
	for i := range stages {
		s := stage{
			seats: 1 + random.IntN(4), op: oneOf(random, "k_of_n", "k_of_n", "mean", "median", "min", "max"),
			when: random.IntN(i+1) - 1, outcome: oneOf(random, "accept", "reject", "unresolved", "unresolved"),
			reducerWhen: random.IntN(4) > 0, prior: random.IntN(i+1) - 1, sharesItsReports: random.IntN(3) == 0,
		}
		if s.op == "k_of_n" {
			s.accept = 1 + random.IntN(s.seats)
			s.reject = s.seats - s.accept + 1 + random.IntN(2)
		} else {
			s.accept = 2 + random.IntN(4)
			s.reject = 1 + random.IntN(s.accept)
		}
		stages[i] = s
	}
	return stages
}

func document(random *rand.Rand, stages []stage, priority []int) string {
	var nodes, inputs []string
	for i, s := range stages {
		when, prior := "null", ""
		if s.when >= 0 {
			when = fmt.Sprintf("{node: d%d, outcome: %s}", s.when, s.outcome)
		}
		if s.prior >= 0 {
			prior = fmt.Sprint("r", s.prior)
		}
		nodes = append(nodes, fmt.Sprintf(`{id: r%d, type: review, when: %s,
  reviewers: {kind: human, count: %d, independent: %t, eligibility: {rule: any_participant}},
  visibility: {prior_nodes: [%s], stage_evidence: false, hidden: []},
  rubric: {instructions_md: Score it., rationale: optional, citations: {min_items: 0}, confidence: optional,
    response_schema: {type: object, required: [score], properties: {score: {type: number, maximum: 0.5}}}}}`, i, when, s.seats, !s.sharesItsReports, prior))
		config := fmt.Sprintf("op: threshold, config: {field: score, aggregate: %s, accept_gte: 0.%d, reject_lt: 0.%d}", s.op, s.accept, s.reject)
		if s.op == "k_of_n" {
			config = fmt.Sprintf("op: k_of_n, config: {field: score, accept: {predicate: {op: in, value: [0.4, 0.5]}, k: %d}, reject: {predicate: {op: eq, value: 0.1}, k: %d}}", s.accept, s.reject)
		}
		if !s.reducerWhen {
			when = "null"
		}
		nodes, inputs = append(nodes, fmt.Sprintf("{id: d%d, type: reduce, when: %s, inputs: [r%d], %s}", i, when, i, config)), append(inputs, fmt.Sprint("d", priority[i]))
	}
	nodes = append(nodes, "{id: final, type: reduce, op: coalesce, config: {}, inputs: ["+strings.Join(inputs, ", ")+"]}")
	random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return "version: tfp.review/v0.1\npurpose: acceptance\ntitle: Random\nsubject_kind: submission\noutput: final\n" +
		"policy: {assignment_timeout_hours: 24, claim_hold_minutes: 60}\nnodes: [" + strings.Join(nodes, ",\n  ") + "]"
}

// naive is the twin of the reducers, in whole numbers.
func (s stage) naive(scores []int) string {
	if len(scores) == 0 {
		return "unresolved"
	}
	slices.Sort(scores)
	n, sum, high, low := len(scores), 0, 0, 0
	for _, score := range scores {
		sum += score
		if score >= 4 {
			high++
		} else if score == 1 {
			low++
		}
	}
	accepts, rejects := high >= s.accept, low >= s.reject
	if fraction, ok := map[string][2]int{"mean": {sum, n}, "median": {scores[(n-1)/2] + scores[n/2], 2}, "min": {scores[0], 1}, "max": {scores[n-1], 1}}[s.op]; ok {
		accepts, rejects = fraction[0] >= s.accept*fraction[1], fraction[0] < s.reject*fraction[1]
	}
	switch {
	case accepts:
		return "accept"
	case rejects:
		return "reject"
	}
	return "unresolved"
}

// naiveOutcomes gives each reducer's outcome in a completed process, "" if skipped.
func naiveOutcomes(t *testing.T, stages []stage, priority []int, scores []map[string]int) map[string]string {
	t.Helper()
	outcomes := map[string]string{"final": "unresolved"}
	for i, s := range stages {
		var given []int
		for _, score := range scores[i] {
			given = append(given, score)
		}
		runs := s.when < 0 || outcomes[fmt.Sprint("d", s.when)] == s.outcome
		if (runs && len(given) != s.seats) || (!runs && len(given) > 0) {
			t.Fatalf("stage %d, which runs=%v with %d seats, has %d answers", i, runs, s.seats, len(given))
		}
		if outcomes[fmt.Sprint("d", i)] = ""; runs || !s.reducerWhen {
			outcomes[fmt.Sprint("d", i)] = s.naive(given)
		}
	}
	for _, i := range slices.Backward(priority) {
		if outcome := outcomes[fmt.Sprint("d", i)]; outcome == "accept" || outcome == "reject" {
			outcomes["final"] = outcome
		}
	}
	return outcomes
}

// play makes random moves, and returns the scores that were accepted, by stage and person.
func play(t *testing.T, random *rand.Rand, run *aggregatetest.Run, stages []stage) []map[string]int {
	t.Helper()
	scores := make([]map[string]int, len(stages))
	for i := range scores {
		scores[i] = map[string]int{}
	}
	for afterTheEnd := 0; afterTheEnd < 10; {
		i, person := random.IntN(len(stages)), oneOf(random, "ana", "ben", "cy", "dee", "eve", "sam")
		node := fmt.Sprint("r", i)
		var err error
		switch move := random.IntN(1000); {
		case move < 400:
			err = run.Claim(node, person)
		case move < 900:
			score := 1 + random.IntN(6) // 6 fails the schema
			if err = run.Respond(node, person, &ev.Answer{ResponseJson: fmt.Sprintf(`{"score": %de-1}`, score)}); err == nil {
				if earlier, repeated := scores[i][person]; (repeated && earlier != score) || person == "sam" || score == 6 {
					t.Fatalf("%s got %d accepted on %s", person, score, node)
				}
				scores[i][person] = score
			}
		case move < 940:
			err = run.Do(person, aggregate.Decline{AssignmentID: run.Latest(node, person).GetId(), UserID: person})
		case move < 999:
			run.Wait(oneOf(random, -time.Minute, time.Minute, 30*time.Minute, time.Hour, 5*time.Hour))
		default:
			err = run.Do("platform", aggregate.Cancel{Reason: "withdrawn"})
		}
		if err != nil && refusal.As(err) == nil {
			t.Fatal(err)
		}
		taken := 0
		for _, assignment := range run.Progress.Assignments {
			if assignment.NodeId == node && (assignment.Status == aggregate.Held || assignment.Status == aggregate.Answered) {
				taken++
			}
		}
		if taken > stages[i].seats || len(scores[i]) > stages[i].seats {
			t.Fatalf("%s has %d seats, %d taken and %d answered", node, stages[i].seats, taken, len(scores[i]))
		}
		if run.Progress.Status != aggregate.Running {
			afterTheEnd++
		}
	}
	return scores
}

func TestRandomHistoriesReplayAndAgreeWithANaiveTwin(t *testing.T) {
	endings := map[string]int{}
	for seed := range uint64(400) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			stages := randomStages(random)
			priority := random.Perm(len(stages))
			plan := aggregatetest.Plan(t, document(random, stages, priority))
			run := aggregatetest.Start(t, plan, &ev.Subject{Id: "s", Title: "S", SubmitterUserId: "sam"})
			scores := play(t, random, run, stages)
			endings[events.Word(run.Progress.Status)+" "+events.Word(run.Progress.Outcome)]++

			replayed := aggregate.New(plan)
			for _, commit := range run.Commits() {
				if err := audit.Redecide(replayed, commit); err != nil {
					t.Fatal(err)
				}
			}
			everything := access.Sight{Level: access.Everything}
			if got, live := everything.Show(replayed), everything.Show(run.Process); !proto.Equal(got, live) {
				t.Fatalf("replay gives\n%v\nlive is\n%v", got, live)
			}
			if run.Progress.Status != aggregate.Completed {
				return
			}
			want := naiveOutcomes(t, stages, priority, scores)
			for id, outcome := range want {
				if got := events.Word(run.Progress.Nodes[plan.Node(id).Index].Outcome); got != outcome {
					t.Errorf("%s is %q, and the twin says %q", id, got, outcome)
				}
			}
			if got := events.Word(run.Progress.Outcome); got != want["final"] {
				t.Errorf("the outcome is %q, and the twin says %q", got, want["final"])
			}
		})
	}
	for _, ending := range []string{"completed accept", "completed reject", "completed unresolved", "inconclusive unresolved", "cancelled "} {
		if endings[ending] < 10 {
			t.Errorf("too few histories end %s: %v", ending, endings)
		}
	}
}
