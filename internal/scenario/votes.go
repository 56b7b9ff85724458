package scenario

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/internal/quote"
)

// cases plays the short form of a scenario, which gives only each node's votes, either at the top
// level or in a list of cases. Every case is played, even if an earlier one fails.
func (r *run) cases(root *jsondoc.Value, plan *aggregate.Plan) {
	for _, key := range []string{"steps", "subject", "campaign_reviewers", "organizations"} {
		if root.Get(key) != nil {
			r.add(root.Get(key), "%s does not go with votes or cases, which need no people", key)
			return
		}
	}
	if root.Get("cases") == nil {
		r.votes(root, plan)
		return
	}
	if root.Get("votes") != nil || root.Get("expect") != nil || len(root.Get("cases").Items) == 0 {
		r.add(root.Get("cases"), "cases must be a list, each with votes and expect of its own")
		return
	}
	for _, given := range root.Get("cases").Items {
		var one run
		if one.object(given, "a case", "name", "votes", "expect") {
			one.votes(given, plan)
		}
		for _, failure := range one.failures {
			if name := given.Get("name"); name.Is(jsondoc.String) {
				failure += fmt.Sprintf(" (case %s)", jsondoc.Quote(name.Text))
			}
			r.failures = append(r.failures, failure)
		}
	}
}

func (r *run) votes(given *jsondoc.Value, plan *aggregate.Plan) {
	rehearsal, err := aggregate.Rehearse(plan)
	if err != nil {
		r.add(given, "the process could not start: %v", err)
		return
	}
	r.world = &world{process: rehearsal.Process}
	if given.Get("expect") == nil {
		r.add(given, "votes need an expect, such as {outcome: accept}, or they check nothing")
	}
	votes := given.Get("votes")
	for _, member := range r.members(votes, "votes") {
		r.checkReviewNode(member.Value, member.Key)
	}
	for _, node := range plan.Order { // by its turn, a node is open or will never open
		if list := votes.Get(node.ID); list != nil && len(r.failures) == 0 {
			r.cast(rehearsal, node, list)
		}
	}
	if len(r.failures) > 0 {
		return
	}
	if r.expect(given.Get("expect")); len(r.failures) > 0 {
		r.add(given.Get("expect"), "the nodes stand so: %s", r.standing())
	}
}

// cast gives a node its votes. A single one need not be in a list.
func (r *run) cast(rehearsal *aggregate.Rehearsal, node *protocol.Node, list *jsondoc.Value) {
	votes := []*jsondoc.Value{list}
	if list.Is(jsondoc.Array) {
		votes = list.Items
	}
	switch {
	case !slices.Contains(rehearsal.Open(), node):
		r.add(list, "%s has votes, and is not open: %s", node.ID, r.standing())
		return
	case len(votes) > node.Review.Count:
		r.add(list, "%s has %d votes, and only %s", node.ID, len(votes), quote.Count(node.Review.Count, "seat"))
		return
	}
	fields := r.process.Plan.FieldsRead(node.ID)
	for _, vote := range votes {
		response := string(vote.JSON())
		if !vote.Is(jsondoc.Object) {
			if len(fields) != 1 {
				r.add(vote, "reducers read %d fields of %s, so each of its votes must be an object, such as {}", len(fields), node.ID)
				return
			}
			key, _ := json.Marshal(fields[0]) // a string always encodes
			response = fmt.Sprintf("{%s:%s}", key, response)
		}
		if err := rehearsal.Vote(node.ID, response); err != nil {
			r.add(vote, "%s: %v", node.ID, err)
			return
		}
	}
}

func (r *run) standing() string {
	var parts []string
	for _, node := range r.process.Progress.Nodes {
		parts = append(parts, node.Id+" "+stateOf(node))
	}
	return strings.Join(parts, ", ")
}

// stateOf is a node's status or, for a reducer that has run, its outcome.
func stateOf(node *v1.Node) string {
	if node.Status == aggregate.NodeEvaluated {
		return events.Word(node.Outcome)
	}
	return events.Word(node.Status)
}
