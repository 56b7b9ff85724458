package aggregate

import (
	"math"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/protocol"
)

// CountPools returns how many people may review a subject on each human node.
func CountPools(document *protocol.Protocol, dir *directory.State, subject *v1.Subject) []*v1.PoolCount {
	var pools []*v1.PoolCount
	for _, node := range document.Nodes {
		if review := node.Review; review != nil && !review.Hosted {
			eligible := countUpTo(math.MaxInt, candidates(dir, review, subject))
			pools = append(pools, &v1.PoolCount{NodeId: node.ID, Seats: uint32(review.Count), Eligible: uint32(eligible)})
		}
	}
	return pools
}
