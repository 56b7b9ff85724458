package aggregate

import (
	"fmt"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/quote"
)

// PoolWarnings names the nodes that too few people can fill, those whose
// reviewers could be reading their own reports, and those that cannot exclude
// the submitter's organization.
func (plan *Plan) PoolWarnings(dir *directory.State, given *ev.Subject) refusal.Problems {
	subject := Summary(given, plan.SubmitterOrganizations(dir, given)...)
	var warnings refusal.Problems
	for _, node := range plan.Nodes {
		if node.Review == nil || node.Review.Hosted {
			continue
		}
		if size := countUpTo(node.Review.Count, candidates(dir, node.Review, subject)); size < node.Review.Count {
			warnings.Warn("small_pool", nodePath(node), "node %s needs %s and has %d eligible; unless that changes, the process is inconclusive once the node reaches its deadline",
				node.ID, quote.Count(node.Review.Count, "reviewer"), size)
		}
		if node.Review.ExcludeSubmitterOrganization && PoolOf(node.Review, subject).excluded == "" {
			warnings.Warn("no_organization", nodePath(node), "exclude_submitter_organization excludes nobody from node %s, because neither the subject nor its submitter has an organization", node.ID)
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
