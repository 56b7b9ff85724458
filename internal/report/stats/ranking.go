package stats

import (
	"cmp"
	"math/big"
	"slices"
	"strings"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/protocol"
)

// A Ranking orders one protocol's subjects by a threshold node's exact value.
type Ranking struct {
	Node *protocol.Node
	// Unranked counts the processes that were cancelled or gave the node no value.
	Unranked uint64
	entries  []entry
}

type entry struct {
	exact   *big.Rat
	subject *v1.RankedSubject
}

// NewRanking ranks by the named node or, if none is named, by the protocol's only threshold.
func NewRanking(plan *aggregate.Plan, nodeID string) (*Ranking, error) {
	var ids []string
	for _, node := range plan.Nodes {
		if node.Reduce != nil && node.Reduce.Op == protocol.Threshold {
			ids = append(ids, node.ID)
		}
	}
	switch {
	case len(ids) == 0:
		return nil, refusal.InvalidRequest.New("%s has no threshold node, so it gives no value to rank by", plan.ID)
	case nodeID == "" && len(ids) == 1:
		nodeID = ids[0]
	case !slices.Contains(ids, nodeID):
		return nil, refusal.InvalidRequest.New("name the threshold node to rank by; this protocol has %s", strings.Join(ids, ", "))
	}
	return &Ranking{Node: plan.Node(nodeID)}, nil
}

// Add takes the progress of a finished process.
func (r *Ranking) Add(progress *v1.Process) {
	text := progress.Nodes[r.Node.Index].Aggregate
	exact, ok := new(big.Rat).SetString(text)
	if !ok || progress.Status == aggregate.Cancelled {
		r.Unranked++
		return
	}
	nearest, _ := exact.Float64()
	r.entries = append(r.entries, entry{exact, &v1.RankedSubject{
		ProcessId: progress.Id, SubjectId: progress.Subject.Id, SubjectTitle: progress.Subject.Title,
		Aggregate: text, Value: nearest, Outcome: progress.Outcome,
	}})
}

// Subjects returns the ranking, highest first. Equal values share a rank, and
// are in the order of their subjects' ids.
func (r *Ranking) Subjects() []*v1.RankedSubject {
	slices.SortFunc(r.entries, func(a, b entry) int {
		return cmp.Or(b.exact.Cmp(a.exact), cmp.Compare(a.subject.SubjectId, b.subject.SubjectId))
	})
	subjects := make([]*v1.RankedSubject, len(r.entries))
	for i, ranked := range r.entries {
		subjects[i], ranked.subject.Rank = ranked.subject, uint32(i+1)
		if i > 0 && ranked.exact.Cmp(r.entries[i-1].exact) == 0 {
			ranked.subject.Rank = subjects[i-1].Rank
		}
	}
	return subjects
}
