// Package protocol owns the tfp.review/v0.1 language: it validates, hashes and
// compiles documents, checks responses against a rubric, and runs the reducers.
// It is pure: the same input always gives the same result.
package protocol

import (
	"maps"
	"slices"
	"time"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// Problem is one thing to change in a document or a response.
type Problem = jsondoc.Problem

// MaxDocumentBytes bounds a document's source, and its JSON once aliases are expanded.
const MaxDocumentBytes = 256 << 10

// Protocol is a compiled document. It is immutable and safe for concurrent use.
type Protocol struct {
	Hash string // "sha256:" and the hex digest of the document's RFC 8785 form
	JSON []byte // the document, compact and in authored order

	Purpose, Title, SubjectKind string
	Output                      string // the id of the reduce node that decides

	Nodes []*Node // in authored order
	// Order is built by taking, again and again, the first node of Nodes whose
	// dependencies are all taken. Stored histories depend on it never changing.
	Order []*Node

	Deadline time.Duration // from the opening of a review node
	Hold     time.Duration // from a claim
}

// Node returns the node with the given id, or nil.
func (p *Protocol) Node(id string) *Node {
	for _, n := range p.Nodes {
		if n.ID == id {
			return n
		}
	}
	return nil
}

// ReducerFields returns the response fields that any reducer reads, sorted and distinct.
func (p *Protocol) ReducerFields() []string {
	var fields []string
	for _, n := range p.Nodes {
		if n.Reduce != nil && n.Reduce.Op != Coalesce {
			fields = append(fields, n.Reduce.Field)
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

// Outcome is what a reducer emits.
type Outcome string

// The three outcomes.
const (
	Accept     Outcome = "accept"
	Reject     Outcome = "reject"
	Unresolved Outcome = "unresolved"
)

// Node is one step of a protocol. Exactly one of Review and Reduce is set.
type Node struct {
	ID, Title    string
	Index        int      // in Protocol.Nodes
	When         *When    // nil when the node always runs
	Dependencies []string // its inputs or prior nodes, then its When node; distinct
	Review       *Review
	Reduce       *Reduce
}

// When makes a node run only if a reducer emitted an outcome.
type When struct {
	Node    string
	Outcome Outcome
}

// Review is a node that collects judgments. Its defaults are resolved, except those of Allowed.
type Review struct {
	Hosted      bool // the engine asks a model; nobody claims the seats
	Count       int
	Independent bool
	Eligibility Eligibility   // zero on a hosted node
	Allowed     []HostedModel // not empty on a hosted node
	Assistance  AssistanceRule

	PriorNodes    []string
	StageEvidence bool
	Hidden        []string

	ExcludeSubmitter, ExcludeSubmitterOrganization bool // false on a hosted node

	Skills []Skill
	Rubric Rubric
}

// What a review node can withhold from its reviewers.
const (
	HideSubmitterIdentity     = "submitter_identity"
	HideSubmitterOrganization = "submitter_organization"
	HidePriorScores           = "prior_scores"
	HideAttemptNotes          = "attempt_notes"
)

// Hides reports whether the node withholds what, one of the Hide constants.
func (r *Review) Hides(what string) bool { return slices.Contains(r.Hidden, what) }

// AsksSame reports whether an answer to one node would do for the other, which may be nil: they ask
// and show the same, in the same way. Who may answer, and how many do, does not matter.
func (r *Review) AsksSame(other *Review) bool {
	return other != nil && r.Hosted == other.Hosted && r.Independent == other.Independent && r.Rubric.equal(&other.Rubric) &&
		r.StageEvidence == other.StageEvidence && sameSet(r.PriorNodes, other.PriorNodes) && sameSet(r.Hidden, other.Hidden) &&
		sameSet(r.Skills, other.Skills) && sameModels(r.Allowed, other.Allowed) &&
		r.Assistance.Required == other.Assistance.Required && sameSet(r.Assistance.Allowed, other.Assistance.Allowed)
}

func sameSet[T comparable](a, b []T) bool {
	setOf := func(list []T) map[T]bool {
		set := make(map[T]bool, len(list))
		for _, item := range list {
			set[item] = true
		}
		return set
	}
	return maps.Equal(setOf(a), setOf(b))
}

// Rule names the pool that may claim a node's seats.
type Rule string

// The four eligibility rules.
const (
	AnyParticipant      Rule = "any_participant"
	OrganizationMembers Rule = "organization_members"
	CampaignReviewers   Rule = "campaign_reviewers"
	NamedUsers          Rule = "named_users"
)

// Eligibility says who may claim a seat.
type Eligibility struct {
	Rule           Rule
	OrganizationID string   // only with OrganizationMembers
	UserIDs        []string // only with NamedUsers
}

// Equal reports whether two rules name the same pool.
func (e Eligibility) Equal(other Eligibility) bool {
	return e.Rule == other.Rule && e.OrganizationID == other.OrganizationID && sameSet(e.UserIDs, other.UserIDs)
}

// AssistanceRule says whether reviewers must declare a model that helped them.
type AssistanceRule struct {
	Required bool
	Allowed  []Model // empty allows any
}

// Model is a model as a reviewer declares it.
type Model struct{ Provider, Model string }

// Skill is a skill version that a node supplies to its reviewers.
type Skill struct {
	VersionID string
	Required  bool
}
