package aggregate

import (
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/protocol"
)

// Conflicted returns the individuals who may not review a subject on a node,
// each once, in a slice that the caller may keep.
func Conflicted(review *protocol.Review, subject *v1.Subject) []string {
	conflicted := slices.Clone(subject.ConflictedUserIds)
	if submitter := subject.SubmitterUserId; review.ExcludeSubmitter && submitter != "" && !slices.Contains(conflicted, submitter) {
		conflicted = append(conflicted, submitter)
	}
	return conflicted
}

// Facts returns the directory's facts that decide whether the user may claim or answer the node.
// It returns nil if the process has no such review node.
func (p *Process) Facts(dir People, nodeID, userID string) *ev.Facts {
	node := p.Plan.reviewNode(nodeID)
	if node == nil {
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

// declinedTooOften returns the people who have declined a node as often as its process's rules allow.
func declinedTooOften(progress *v1.Process, nodeID string) (userIDs []string) {
	limit := rulesOf(progress).MaxDeclines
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

// Barred returns the individuals who may not claim a node of a process, even if they are in its
// pool: those who are conflicted, have declined it too often, or read its reports before a retry.
// Each is listed once, in a slice that the caller may keep.
func Barred(progress *v1.Process, review *protocol.Review, node *v1.Node) []string {
	barred := append(Conflicted(review, progress.Subject), declinedTooOften(progress, node.Id)...)
	if readers := EarlierReaders(progress, node); len(readers) > 0 {
		return distinct(append(barred, readers...))
	}
	return barred
}

// checkMayClaim refuses a user who is outside a node's pool, or barred from it.
func (p *Process) checkMayClaim(node *protocol.Node, userID string, facts *ev.Facts) error {
	if err := p.checkEligible(node, userID, facts); err != nil {
		return err
	}
	switch {
	case !slices.Contains(Barred(p.Progress, node.Review, p.Progress.Nodes[node.Index]), userID):
		return nil
	case slices.Contains(declinedTooOften(p.Progress, node.ID), userID):
		return refusal.NotEligible.New("you have declined node %s %d times, the most allowed; pick another", node.ID, p.Rules().MaxDeclines)
	default: // checkEligible has refused the conflicted
		return refusal.NotEligible.New("you have read others' reports on node %s, whose reviewers must be independent; pick another", node.ID)
	}
}

// Claimants returns a function that says whether a user's claim on a node would give them a new
// seat, if one were free. It refuses a node that takes no claims.
func (p *Process) Claimants(nodeID string) (func(dir People, userID string) bool, error) {
	node := p.Plan.reviewNode(nodeID)
	if node == nil {
		return nil, refusal.Unknown("review node", nodeID)
	}
	if err := p.checkOpen(node); err != nil {
		return nil, err
	}
	pool, barred := PoolOf(node.Review, p.Progress.Subject), Barred(p.Progress, node.Review, p.Progress.Nodes[node.Index])
	return func(dir People, userID string) bool {
		return pool.Admits(userID, pool.Facts(dir, userID)) && !slices.Contains(barred, userID) && !occupiesSeat(p.Latest(nodeID, userID))
	}, nil
}
