package aggregate

import (
	"slices"

	"github.com/assize/assize/internal/aggregate/refusal"
)

// Claimants returns a function that says whether a user may claim a seat of a node, if one is free. It
// refuses a node that takes no claims.
func (p *Process) Claimants(nodeID string) (func(dir People, userID string) bool, error) {
	node := p.Plan.Node(nodeID)
	switch {
	case node == nil || node.Review == nil:
		return nil, refusal.Unknown("review node", nodeID)
	case p.Progress.Status != Running:
		return nil, errFinished()
	case p.Progress.Nodes[node.Index].Status != NodeOpen:
		return nil, refusal.NodeNotOpen.New("node %s is not taking claims", nodeID)
	}
	pool, barred := PoolOf(node.Review, p.Progress.Subject), Barred(p.Progress, node.Review, p.Progress.Nodes[node.Index])
	return func(dir People, userID string) bool {
		if !pool.Admits(userID, pool.Facts(dir, userID)) || slices.Contains(barred, userID) {
			return false
		}
		own := p.Latest(nodeID, userID).GetStatus()
		return own != Held && own != Answered && own != Reserved
	}, nil
}
