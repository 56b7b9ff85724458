package scenario

import (
	"cmp"
	"slices"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// expect checks the keys that an expectation names, and no others.
func (r *run) expect(expected *jsondoc.Value) {
	if !r.object(expected, "expect", "status", "outcome", "reason", "nodes", "carried", "dropped") {
		return
	}
	progress := r.process.Progress
	r.compare(expected.Get("status"), "status", events.Word(progress.Status))
	r.compare(expected.Get("outcome"), "outcome", events.Word(progress.Outcome))
	r.compare(expected.Get("reason"), "reason", progress.Reason)
	r.expectFates(expected, "carried", func(answer *v1.EarlierAnswer) bool { return answer.Carried })
	r.expectFates(expected, "dropped", func(answer *v1.EarlierAnswer) bool { return answer.DropCause != 0 })
	for _, member := range r.members(expected.Get("nodes"), "nodes") {
		planned := r.process.Plan.Node(member.Key)
		if planned == nil {
			known := make([]string, len(progress.Nodes))
			for i, node := range progress.Nodes {
				known[i] = node.Id
			}
			r.add(member.Value, "the protocol has no node %s%s", jsondoc.Quote(member.Key), jsondoc.Hint(member.Key, known))
			continue
		}
		r.compare(member.Value, "node "+planned.ID, stateOf(progress.Nodes[planned.Index]))
	}
}

// expectFates checks whose earlier answers met a fate, in any order. A hosted answer's author is "model".
func (r *run) expectFates(expected *jsondoc.Value, key string, met func(*v1.EarlierAnswer) bool) {
	if expected.Get(key) == nil {
		return
	}
	var actual []string
	for _, answer := range r.process.Progress.EarlierAnswers {
		if met(answer) {
			actual = append(actual, cmp.Or(answer.UserId, "model"))
		}
	}
	wanted := slices.Sorted(slices.Values(r.texts(expected, key)))
	if slices.Sort(actual); !slices.Equal(wanted, actual) {
		r.add(expected.Get(key), "%s: expected the answers of %q, got those of %q", key, wanted, actual)
	}
}

// compare checks one expected word against the actual one. An expected null means that there must be none.
func (r *run) compare(expected *jsondoc.Value, what, actual string) {
	if (expected.Is(jsondoc.Null) || r.is(expected, jsondoc.String, what)) && expected.Text != actual {
		r.add(expected, "%s: expected %s, got %s", what, cmp.Or(expected.Text, "none"), cmp.Or(actual, "none"))
	}
}
