package protocol

import (
	"slices"
	"strconv"

	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/internal/quote"
)

// universalFields belong to every assignment, beside the response.
var universalFields = []string{"rationale_md", "citations", "confidence"}

// checkRules applies the static rules and warnings that Load leaves out.
func (v *validator) checkRules() {
	v.checkPolicy()
	v.checkReachability()
	for _, n := range v.protocol.Nodes {
		if n.ID == v.protocol.Output && n.When != nil {
			v.warn("conditional_output", n.at("/when"), "whenever this condition fails the output is skipped and the process is unresolved; end with a coalesce that has no when")
		}
		if n.Review != nil {
			v.checkEligibility(n)
			v.checkModels(n)
			v.checkResponseSchema(n)
		}
		if n.Reduce != nil {
			v.checkReducer(n)
		}
	}
}

func (v *validator) checkPolicy() {
	const hold, deadline = "/policy/claim_hold_minutes", "/policy/assignment_timeout_hours"
	p, policy := v.protocol, v.doc.Get("policy")
	if p.Hold >= p.Deadline && v.wellFormed(hold, deadline) {
		which := "the hold"
		if policy.Get("claim_hold_minutes") == nil {
			which = "the default hold"
		}
		v.fail("hold_too_long", hold, "%s of %.0f minutes must be shorter than the deadline of %.0f minutes; lower claim_hold_minutes or raise assignment_timeout_hours",
			which, p.Hold.Minutes(), p.Deadline.Minutes())
	}
	if policy.Get("max_replacements_per_node") != nil {
		v.warn("ignored_key", "/policy/max_replacements_per_node", "this has no effect, because a seat reopens any number of times until the deadline; remove it")
	}
}

func (v *validator) checkEligibility(n *Node) {
	r, path := n.Review, n.at("/reviewers/eligibility")
	if r.Hosted || !v.wellFormed(path, n.at("/reviewers/kind"), n.at("/reviewers/count")) {
		return
	}
	rule := r.Eligibility.Rule
	if named := len(r.Eligibility.UserIDs); rule == NamedUsers && named < r.Count {
		v.warn("too_few_users", path+"/user_ids", "%s cannot fill %s, so the node can never complete; name more users or lower count", quote.Count(named, "user"), quote.Count(r.Count, "seat"))
	}
	if rule == OrganizationMembers && r.ExcludeSubmitterOrganization {
		v.warn("excluded_pool", n.at("/conflicts/exclude_submitter_organization"),
			"only one organization may review here, so nobody can claim a seat on a subject from that organization; widen the eligibility, or drop the exclusion")
	}
	for key, reader := range map[string]Rule{"organization_id": OrganizationMembers, "user_ids": NamedUsers} {
		if value := v.doc.Find(path).Get(key); rule != reader && (text(value) != "" || len(items(value)) > 0) {
			v.warn("ignored_key", path+"/"+key, "this restricts nobody under the rule %s; use the rule %s, or remove it", rule, reader)
		}
	}
}

func (v *validator) checkResponseSchema(n *Node) {
	s, path := n.Review.Rubric.schema, n.at("/rubric/response_schema")
	if s == nil {
		return
	}
	if !slices.Equal(texts(s.root.source.Get("type")), []string{"object"}) {
		v.fail("schema_not_object", path+"/type", `a response is an object; set "type: object"`)
	}
	const reserved = "%q is collected beside every response, not inside it; remove it here and use the rubric's own setting"
	for _, sub := range s.root.conjuncts() {
		required := texts(sub.source.Get("required"))
		for _, field := range universalFields {
			if property := sub.properties[field]; property != nil {
				v.fail("reserved_field", path+property.path, reserved, field)
			} else if i := slices.Index(required, field); i >= 0 {
				v.fail("reserved_field", path+sub.path+"/required/"+strconv.Itoa(i), reserved, field)
			}
		}
	}
}

func (v *validator) checkReducer(n *Node) {
	r := n.Reduce
	switch r.Op {
	case KOfN:
		v.checkOverlap(n)
	case Threshold:
		if r.AcceptGTE != nil && r.RejectLT != nil && r.RejectLT.Cmp(r.AcceptGTE) > 0 {
			v.fail("ambiguous_reducer", n.at("/config/reject_lt"), "a value between %s and %s would both accept and reject; make reject_lt at most accept_gte",
				Decimal(r.AcceptGTE), Decimal(r.RejectLT))
		}
	default:
		return
	}
	if len(r.Inputs) != 1 {
		return
	}
	input := v.protocol.Node(r.Inputs[0])
	if input == nil || input.Review == nil {
		return
	}
	if when := input.When; when != nil && (n.When == nil || *n.When != *when) && v.wellFormed(input.at("/when"), n.at("/when")) {
		v.warn("missing_when", n.at("/when"), "this can run, and emit unresolved, when its input %s is skipped; give it the same condition, when: {node: %s, outcome: %s}",
			jsondoc.Quote(input.ID), when.Node, when.Outcome)
	}
	if v.wellFormed(input.at("/reviewers/count"), input.at("/reviewers/independent")) {
		v.checkSeats(n, input)
	}
	if input.Review.Rubric.schema != nil && v.wellFormed(n.at("/config/field")) {
		v.checkField(n, input)
	}
}

func (v *validator) checkOverlap(n *Node) {
	if !v.wellFormed(n.at("/config/accept/predicate"), n.at("/config/reject/predicate")) {
		return
	}
	accepted := map[string]bool{}
	for _, value := range n.Reduce.Accept.Values {
		accepted[value] = true
	}
	path := n.at("/config/reject/predicate/value")
	for _, value := range oneOrMany(v.doc.Find(path)) {
		if accepted[string(value.Canonical())] {
			v.fail("ambiguous_reducer", path, "%s counts towards both accept and reject; keep it on one side", show(value))
		}
	}
}

// checkSeats compares a reducer with the seats that it reads.
func (v *validator) checkSeats(n, input *Node) {
	r, count := n.Reduce, input.Review.Count
	if count > 1 && !input.Review.Independent {
		v.warn("dependent_answers", input.at("/reviewers/independent"), "%s combines these answers, but later reviewers can read earlier ones; set independent: true", jsondoc.Quote(n.ID))
	}
	if r.Op != KOfN || !v.wellFormed(n.at("/config/accept/k"), n.at("/config/reject/k")) {
		return
	}
	if r.Accept.K+r.Reject.K <= count {
		v.fail("ambiguous_reducer", n.at("/config/reject/k"), "with %d reviewers, %d to accept and %d to reject can both be reached; make the two k add up to at least %d",
			count, r.Accept.K, r.Reject.K, count+1)
	}
	for side, k := range map[Outcome]int{Accept: r.Accept.K, Reject: r.Reject.K} {
		if k > count {
			v.warn("impossible_outcome", n.at("/config/"+string(side)+"/k"), "%s can never happen, because %s has only %s; lower k or raise count",
				side, jsondoc.Quote(input.ID), quote.Count(count, "seat"))
		}
	}
}
