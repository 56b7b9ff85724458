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
	"github.com/assize/assize/internal/aggregate/refusal"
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

// Conflicted returns the individuals who may not review a subject on a node,
// each once, in a slice that the caller may keep.
func Conflicted(review *protocol.Review, subject *v1.Subject) []string {
	conflicted := slices.Clone(subject.ConflictedUserIds)
	if submitter := subject.SubmitterUserId; review.ExcludeSubmitter && submitter != "" && !slices.Contains(conflicted, submitter) {
		conflicted = append(conflicted, submitter)
	}
	return conflicted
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

// declinedTooOften returns the people who have declined a node as often as its process's rules allow.
func declinedTooOften(progress *v1.Process, nodeID string) (userIDs []string) {
	limit := RulesOf(progress).MaxDeclines
	if limit == 0 || len(progress.Assignments) < limit {
		return nil
	}
	declines := map[string]int{}
	for _, assignment := range progress.Assignments {
		if assignment.NodeId == nodeID && assignment.Status == Declined && assignment.Hosted == nil {
			if declines[assignment.UserId]++; declines[assignment.UserId] == limit {
				userIDs = append(userIDs, assignment.UserId)
			}
		}
	}
	return userIDs
}

// Barred returns the individuals who may not claim a node of a process, whatever its pool, each
// once, in a slice that the caller may keep.
func Barred(progress *v1.Process, review *protocol.Review, node *v1.Node) []string {
	barred := append(Conflicted(review, progress.Subject), declinedTooOften(progress, node.Id)...)
	if readers := EarlierReaders(progress, node); len(readers) > 0 {
		return distinct(append(barred, readers...))
	}
	return barred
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

// Facts returns the directory's facts that decide whether the user may claim or answer the node.
// It returns nil if the process has no such review node.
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

// checkEligible refuses a user who may not review the node. The refusal never says whether the
// eligibility rule or a conflict of interest was the cause, because a conflict would reveal who
// submitted the subject.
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
			eligible := countUpTo(math.MaxInt, candidates(dir, review, subject))
			pools = append(pools, &v1.PoolCount{NodeId: node.ID, Seats: uint32(review.Count), Eligible: uint32(eligible)})
		}
	}
	return pools
}
