package aggregate

import (
	"fmt"
	"iter"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/protocol"
)

// A Pool is the people to whom a review node is open, for subjects of one
// campaign and organization. Conflicted then names individuals to leave out.
type Pool struct {
	Review                     *protocol.Review
	CampaignID, OrganizationID string
}

// PoolOf returns the pool of a review node for a subject. Subjects that differ
// in nothing that the node looks at, and share a campaign, have equal pools.
func PoolOf(review *protocol.Review, subject *v1.Subject) Pool {
	pool := Pool{Review: review, CampaignID: subject.CampaignId}
	if review.ExcludeSubmitterOrganization {
		pool.OrganizationID = subject.OrganizationId
	}
	return pool
}

// Conflicted returns the individuals who may not review a subject on a node,
// each once, in a slice that the caller may keep.
func Conflicted(review *protocol.Review, subject *v1.Subject) []string {
	conflicted := slices.Clone(subject.ConflictedUserIds)
	if submitter := subject.SubmitterUserId; review.ExcludeSubmitter && submitter != "" && !slices.Contains(conflicted, submitter) {
		conflicted = append(conflicted, submitter)
	}
	return conflicted
}

// People is where facts come from: the directory, or the cast of a scenario.
type People interface {
	Position() uint64
	IsReviewer(userID string) bool
	IsMember(groupID, userID string) bool
}

// Facts returns what the directory says of a user that bears on the pool.
func (pool Pool) Facts(dir People, userID string) *ev.Facts {
	return &ev.Facts{
		DirectoryVersion:      dir.Position(),
		HasReviewerRole:       dir.IsReviewer(userID),
		InCampaign:            dir.IsMember(pool.CampaignID, userID),
		InNodeOrganization:    dir.IsMember(pool.Review.Eligibility.OrganizationID, userID),
		InSubjectOrganization: dir.IsMember(pool.OrganizationID, userID),
	}
}

// Admits reports whether a user with these facts is in the pool.
func (pool Pool) Admits(userID string, facts *ev.Facts) bool {
	review := pool.Review
	if review.Hosted || !facts.GetHasReviewerRole() || (review.ExcludeSubmitterOrganization && facts.InSubjectOrganization) {
		return false
	}
	switch review.Eligibility.Rule {
	case protocol.OrganizationMembers:
		return facts.InNodeOrganization
	case protocol.CampaignReviewers:
		return facts.InCampaign
	case protocol.NamedUsers:
		return slices.Contains(review.Eligibility.UserIDs, userID)
	default:
		return review.Eligibility.Rule == protocol.AnyParticipant
	}
}

// Members yields the pool's users, in no order.
func (pool Pool) Members(dir *directory.State) iter.Seq[string] {
	return func(yield func(string) bool) {
		for id := range pool.named(dir) {
			if pool.Admits(id, pool.Facts(dir, id)) && !yield(id) {
				return
			}
		}
	}
}

// named yields everyone whom the node's rule names.
func (pool Pool) named(dir *directory.State) iter.Seq[string] {
	switch eligibility := pool.Review.Eligibility; eligibility.Rule {
	case protocol.OrganizationMembers:
		return dir.Members(eligibility.OrganizationID)
	case protocol.CampaignReviewers:
		return dir.Members(pool.CampaignID)
	case protocol.AnyParticipant:
		return func(yield func(string) bool) {
			for _, user := range dir.Users {
				if !yield(user.ID) {
					return
				}
			}
		}
	default:
		return slices.Values(eligibility.UserIDs)
	}
}

// Facts returns what a claim or a response by the user on the node is judged
// by, or nil if the process has no such review node.
func (p *Process) Facts(dir People, nodeID, userID string) *ev.Facts {
	node := p.Plan.Node(nodeID)
	if node == nil || node.Review == nil {
		return nil
	}
	return PoolOf(node.Review, p.Progress.Subject).Facts(dir, userID)
}

func eligible(review *protocol.Review, subject *v1.Subject, userID string, facts *ev.Facts) bool {
	return userID != "" && PoolOf(review, subject).Admits(userID, facts) && !slices.Contains(Conflicted(review, subject), userID)
}

// checkEligible never says whether the rule or a conflict stood in the way: a
// conflict would tell who submitted the subject.
func (p *Process) checkEligible(node *protocol.Node, userID string, facts *ev.Facts) error {
	switch {
	case eligible(node.Review, p.Progress.Subject, userID, facts):
		return nil
	case !facts.GetHasReviewerRole():
		return ErrNotReviewer()
	case node.Review.Hosted:
		return refusal.NotEligible.New("a hosted model fills the seats of node %s; pick another", node.ID)
	}
	who := map[protocol.Rule]string{
		protocol.AnyParticipant:      "reviewers",
		protocol.OrganizationMembers: "members of one organization",
		protocol.CampaignReviewers:   "the campaign's reviewers",
		protocol.NamedUsers:          "named reviewers",
	}[node.Review.Eligibility.Rule]
	return refusal.NotEligible.New("node %s is open only to %s who have no conflict with the subject; pick another", node.ID, who)
}

// ErrNotReviewer refuses someone who lacks the reviewer role.
func ErrNotReviewer() error {
	return refusal.NotEligible.New("reviewing needs the reviewer role, which your token lacks")
}

// PoolWarnings names the nodes that too few people can fill, and those whose
// reviewers could be reading their own reports.
func (plan *Plan) PoolWarnings(dir *directory.State, subject *v1.Subject) refusal.Problems {
	var warnings refusal.Problems
	for _, node := range plan.Nodes {
		if node.Review == nil || node.Review.Hosted {
			continue
		}
		if size := countUpTo(node.Review.Count, candidates(dir, node.Review, subject)); size < node.Review.Count {
			warnings.Warn("small_pool", nodePath(node), "node %s needs %d reviewers and only %d are eligible; unless that changes, the process is inconclusive once the node reaches its deadline",
				node.ID, node.Review.Count, size)
		}
		for _, id := range node.Review.PriorNodes {
			if prior := plan.Node(id).Review; prior != nil && overlap(dir, subject, node.Review, prior) {
				warnings.Warn("overlapping_pools", nodePath(node), "node %s reads the reports of %s, and one person may sit on both", node.ID, id)
			}
		}
	}
	return warnings
}

func nodePath(node *protocol.Node) string { return fmt.Sprintf("/nodes/%d", node.Index) }

func candidates(dir *directory.State, review *protocol.Review, subject *v1.Subject) iter.Seq[string] {
	conflicted := Conflicted(review, subject)
	return func(yield func(string) bool) {
		for id := range PoolOf(review, subject).Members(dir) {
			if !slices.Contains(conflicted, id) && !yield(id) {
				return
			}
		}
	}
}

func countUpTo(limit int, ids iter.Seq[string]) (count int) {
	for range ids {
		if count++; count == limit {
			break
		}
	}
	return count
}

func overlap(dir *directory.State, subject *v1.Subject, a, b *protocol.Review) bool {
	if b.Hosted {
		return false
	}
	if b.Eligibility.Rule == protocol.NamedUsers || a.Eligibility.Rule == protocol.AnyParticipant {
		a, b = b, a // walk the smaller pool
	}
	for id := range candidates(dir, a, subject) {
		if eligible(b, subject, id, PoolOf(b, subject).Facts(dir, id)) {
			return true
		}
	}
	return false
}

// ReferenceWarnings names the organizations, users and skill versions that a
// protocol refers to and that do not exist.
func ReferenceWarnings(document *protocol.Protocol, dir *directory.State, findSkill func(id string) *ev.Skill) refusal.Problems {
	var warnings refusal.Problems
	for _, node := range document.Nodes {
		if node.Review == nil {
			continue
		}
		eligibility, at := node.Review.Eligibility, nodePath(node)+"/reviewers/eligibility"
		if _, err := dir.Group(ev.GroupKind_GROUP_KIND_ORGANIZATION, eligibility.OrganizationID); err != nil && eligibility.OrganizationID != "" {
			warnings.Warn("unknown_organization", at+"/organization_id", "there is no organization %s yet", eligibility.OrganizationID)
		}
		for i, id := range eligibility.UserIDs {
			if _, err := dir.User(id); err != nil {
				warnings.Warn("unknown_user", fmt.Sprintf("%s/user_ids/%d", at, i), "there is no user %s yet", id)
			}
		}
		for i, skill := range node.Review.Skills {
			if findSkill(skill.VersionID) == nil {
				warnings.Warn("unknown_skill", fmt.Sprintf("%s/skills/%d/skill_version_id", nodePath(node), i), "there is no skill version %s yet", skill.VersionID)
			}
		}
	}
	return warnings
}
