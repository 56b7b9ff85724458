package protocol

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// defaultHoldMinutes must never change, because stored documents rely on it.
const defaultHoldMinutes = 120

// compile reads a document into a Protocol without judging it: whatever is
// missing or of the wrong type is left zero, so that the static rules can
// examine the rest of a document that fails the schema.
func compile(doc *jsondoc.Value) *Protocol {
	policy := doc.Get("policy")
	p := &Protocol{
		Hash:        fmt.Sprintf("sha256:%x", sha256.Sum256(doc.Canonical())),
		JSON:        doc.JSON(),
		Purpose:     text(doc.Get("purpose")),
		Title:       text(doc.Get("title")),
		SubjectKind: text(doc.Get("subject_kind")),
		Output:      text(doc.Get("output")),
		Deadline:    time.Duration(whole(policy.Get("assignment_timeout_hours"))) * time.Hour,
		Hold:        time.Duration(cmp.Or(whole(policy.Get("claim_hold_minutes")), defaultHoldMinutes)) * time.Minute,
	}
	for i, v := range items(doc.Get("nodes")) {
		p.Nodes = append(p.Nodes, compileNode(i, v))
	}
	return p
}

func compileNode(index int, v *jsondoc.Value) *Node {
	n := &Node{ID: text(v.Get("id")), Title: text(v.Get("title")), Index: index}
	switch text(v.Get("type")) {
	case "review":
		n.Review = compileReview(v)
		n.Dependencies = slices.Clone(n.Review.PriorNodes)
	case "reduce":
		n.Reduce = compileReduce(v)
		n.Dependencies = slices.Clone(n.Reduce.Inputs)
	}
	if when := v.Get("when"); when.Is(jsondoc.Object) {
		n.When = &When{Node: text(when.Get("node")), Outcome: Outcome(text(when.Get("outcome")))}
		if !slices.Contains(n.Dependencies, n.When.Node) {
			n.Dependencies = append(n.Dependencies, n.When.Node)
		}
	}
	return n
}

func compileReview(v *jsondoc.Value) *Review {
	reviewers, visibility, rubric := v.Get("reviewers"), v.Get("visibility"), v.Get("rubric")
	r := &Review{
		Hosted:        text(reviewers.Get("kind")) == "agent",
		Count:         whole(reviewers.Get("count")),
		Independent:   flag(reviewers.Get("independent")),
		PriorNodes:    texts(visibility.Get("prior_nodes")),
		StageEvidence: flag(visibility.Get("stage_evidence")),
		Hidden:        texts(visibility.Get("hidden")),
		Rubric: Rubric{
			InstructionsMD:     text(rubric.Get("instructions_md")),
			ResponseSchema:     rubric.Get("response_schema").JSON(),
			RationaleRequired:  text(rubric.Get("rationale")) == "required",
			ConfidenceRequired: text(rubric.Get("confidence")) == "required",
			MinCitations:       whole(rubric.Get("citations").Get("min_items")),
		},
	}
	for _, skill := range items(v.Get("skills")) {
		r.Skills = append(r.Skills, Skill{text(skill.Get("skill_version_id")), text(skill.Get("requirement")) == "required"})
	}
	if r.Hosted {
		for _, m := range items(reviewers.Get("allowed")) {
			r.Allowed = append(r.Allowed, HostedModel{
				Provider:  text(m.Get("provider")),
				Model:     text(m.Get("model")),
				Effort:    text(m.Get("config").Get("effort")),
				MaxTokens: whole(m.Get("config").Get("max_tokens")),
			})
		}
		return r
	}
	r.Eligibility = compileEligibility(reviewers.Get("eligibility"))
	r.Assistance.Required = flag(reviewers.Get("assistance").Get("required"))
	for _, m := range items(reviewers.Get("assistance").Get("allowed")) {
		r.Assistance.Allowed = append(r.Assistance.Allowed, Model{text(m.Get("provider")), text(m.Get("model"))})
	}
	conflicts := v.Get("conflicts")
	r.ExcludeSubmitter = !conflicts.Is(jsondoc.Object) || flag(conflicts.Get("exclude_submitter"))
	r.ExcludeSubmitterOrganization = flag(conflicts.Get("exclude_submitter_organization"))
	return r
}

func compileEligibility(v *jsondoc.Value) Eligibility {
	e := Eligibility{Rule: Rule(text(v.Get("rule")))}
	if e.Rule == OrganizationMembers {
		e.OrganizationID = text(v.Get("organization_id"))
	}
	if e.Rule == NamedUsers {
		e.UserIDs = texts(v.Get("user_ids"))
	}
	return e
}

func compileReduce(v *jsondoc.Value) *Reduce {
	config := v.Get("config")
	return &Reduce{
		Op:        text(v.Get("op")),
		Inputs:    texts(v.Get("inputs")),
		Field:     text(config.Get("field")),
		Config:    config.Canonical(),
		Accept:    compileQuorum(config.Get("accept")),
		Reject:    compileQuorum(config.Get("reject")),
		Aggregate: text(config.Get("aggregate")),
		AcceptGTE: exact(config.Get("accept_gte")),
		RejectLT:  exact(config.Get("reject_lt")),
	}
}

func compileQuorum(v *jsondoc.Value) Quorum {
	q := Quorum{K: whole(v.Get("k"))}
	for _, value := range oneOrMany(v.Get("predicate").Get("value")) {
		q.Values = append(q.Values, string(value.Canonical()))
	}
	return q
}

func text(v *jsondoc.Value) string {
	if !v.Is(jsondoc.String) {
		return ""
	}
	return v.Text
}

func flag(v *jsondoc.Value) bool { return v != nil && v.Bool }

func items(v *jsondoc.Value) []*jsondoc.Value {
	if v == nil {
		return nil
	}
	return v.Items
}

func members(v *jsondoc.Value) []jsondoc.Member {
	if v == nil {
		return nil
	}
	return v.Members
}

func oneOrMany(v *jsondoc.Value) []*jsondoc.Value {
	if v == nil || v.Kind == jsondoc.Array {
		return items(v)
	}
	return []*jsondoc.Value{v}
}

func texts(v *jsondoc.Value) []string {
	var list []string
	for _, item := range oneOrMany(v) {
		list = append(list, text(item))
	}
	return list
}

// largestWhole is beyond every count in the language, and fits a Duration as hours.
const largestWhole = 1_000_000

// whole reads a count, however it is spelt (3, 3.0, 3e0), clamped to [0, largestWhole].
func whole(v *jsondoc.Value) int {
	if !v.Is(jsondoc.Number) {
		return 0
	}
	f, _ := strconv.ParseFloat(v.Text, 64) // the reader accepted the literal
	return int(math.Min(math.Max(f, 0), largestWhole))
}

// exact returns a number's decimal value, and nil for anything else.
func exact(v *jsondoc.Value) *big.Rat {
	if !v.Is(jsondoc.Number) {
		return nil
	}
	value, _ := new(big.Rat).SetString(v.Text)
	return value
}
