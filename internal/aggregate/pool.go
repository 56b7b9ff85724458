package aggregate

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/protocol"
)

// A Pool is the people to whom a review node is open, for subjects of one campaign and
// organization. It ignores individual conflicts of interest, which Conflicted lists.
type Pool struct {
	Review     *protocol.Review
	CampaignID string
	// excluded holds the ids of the organizations whose members are left out.
	// They are joined into one string so that a Pool can be the key of a map.
	excluded string
}

const idSeparator = "\x00"

// PoolOf returns the pool of a review node for a subject. Two subjects have equal pools if they
// share a campaign and the node excludes the same organizations for both.
func PoolOf(review *protocol.Review, subject *v1.Subject) Pool {
	pool := Pool{Review: review, CampaignID: subject.CampaignId}
	if review.ExcludeSubmitterOrganization {
		pool.excluded = cmp.Or(subject.OrganizationId, strings.Join(subject.SubmitterOrganizationIds, idSeparator))
	}
	return pool
}

// People answers questions about roles and memberships. It is the directory, or the people that a
// scenario file declares.
type People interface {
	Position() uint64
	IsReviewer(userID string) bool
	IsMember(groupID, userID string) bool
	// OrganizationsOf returns the ids of a user's organizations, in any order.
	OrganizationsOf(userID string) []string
}

// Facts returns what the directory says of a user that bears on the pool.
func (pool Pool) Facts(dir People, userID string) *ev.Facts {
	return &ev.Facts{
		DirectoryVersion:      dir.Position(),
		HasReviewerRole:       dir.IsReviewer(userID),
		InCampaign:            dir.IsMember(pool.CampaignID, userID),
		InNodeOrganization:    dir.IsMember(pool.Review.Eligibility.OrganizationID, userID),
		InSubjectOrganization: pool.excludes(dir, userID),
	}
}

func (pool Pool) excludes(dir People, userID string) bool {
	for id := range strings.SplitSeq(pool.excluded, idSeparator) {
		if dir.IsMember(id, userID) {
			return true
		}
	}
	return false
}

// Admits reports whether a user with these facts is in the pool.
func (pool Pool) Admits(userID string, facts *ev.Facts) bool {
	review := pool.Review
	if review.Hosted || !facts.GetHasReviewerRole() || (review.ExcludeSubmitterOrganization && facts.InSubjectOrganization) {
		return false
	}
	return meets(review.Eligibility, userID, facts)
}

// meets reports whether a node's rule names a user, whatever their roles and conflicts.
func meets(eligibility protocol.Eligibility, userID string, facts *ev.Facts) bool {
	switch eligibility.Rule {
	case protocol.OrganizationMembers:
		return facts.GetInNodeOrganization()
	case protocol.CampaignReviewers:
		return facts.GetInCampaign()
	case protocol.NamedUsers:
		return slices.Contains(eligibility.UserIDs, userID)
	default:
		return eligibility.Rule == protocol.AnyParticipant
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

// SubmitterOrganizations returns the organizations that a start must record for
// exclude_submitter_organization: the submitter's, if the subject names none.
func (plan *Plan) SubmitterOrganizations(dir People, subject *ev.Subject) []string {
	if !plan.needsOrganizations(subject) {
		return nil
	}
	return distinct(dir.OrganizationsOf(subject.SubmitterUserId))
}

func (plan *Plan) needsOrganizations(subject *ev.Subject) bool {
	return subject.GetOrganizationId() == "" && subject.GetSubmitterUserId() != "" &&
		slices.ContainsFunc(plan.Nodes, func(node *protocol.Node) bool { return node.Review != nil && node.Review.ExcludeSubmitterOrganization })
}

// candidates yields the members of a node's pool who have no conflict with the subject.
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

// CountPools returns how many people may review a subject on each human node.
func (plan *Plan) CountPools(dir *directory.State, given *ev.Subject) []*v1.PoolCount {
	subject := Summary(given, plan.SubmitterOrganizations(dir, given)...)
	var pools []*v1.PoolCount
	for _, node := range plan.Nodes {
		if review := node.Review; review != nil && !review.Hosted {
			size := countUpTo(math.MaxInt, candidates(dir, review, subject))
			pools = append(pools, &v1.PoolCount{NodeId: node.ID, Seats: uint32(review.Count), Eligible: uint32(size)})
		}
	}
	return pools
}
