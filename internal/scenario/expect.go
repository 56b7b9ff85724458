package scenario

import (
	"cmp"

	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// expect checks the keys that an expectation names, and no others.
func (r *run) expect(expected *jsondoc.Value) {
	if !r.object(expected, "expect", "status", "outcome", "reason", "nodes") {
		return
	}
	progress := r.process.Progress
	r.compare(expected.Get("status"), "status", events.Word(progress.Status))
	r.compare(expected.Get("outcome"), "outcome", events.Word(progress.Outcome))
	r.compare(expected.Get("reason"), "reason", progress.Reason)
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

// compare checks one expected word against the actual one. An expected null means that there must be none.
func (r *run) compare(expected *jsondoc.Value, what, actual string) {
	if (expected.Is(jsondoc.Null) || r.is(expected, jsondoc.String, what)) && expected.Text != actual {
		r.add(expected, "%s: expected %s, got %s", what, cmp.Or(expected.Text, "none"), cmp.Or(actual, "none"))
	}
}
