// Package explain works out everything that a protocol can do, without running
// it: which answers give which outcome, by which paths, and at what cost. It is pure.
package explain

import (
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/quote"
)

// MaxListedPaths bounds the paths that are listed for one outcome. All are counted.
const MaxListedPaths = 50

// An Explanation is what a protocol can do when every node that opens is answered in time.
type Explanation struct {
	Title       string   `json:"title"`
	ContentHash string   `json:"content_hash"`
	Summary     string   `json:"summary"`
	Nodes       []Node   `json:"nodes"`    // dependencies first
	Endings     []Ending `json:"outcomes"` // accept, reject, unresolved
	Pool        Pool     `json:"smallest_pool"`
	Unreachable []string `json:"unreachable"`
	// Exact is false if there are Caveats. Every real path is then still counted,
	// but so may be some that no answers lead to.
	Exact   bool     `json:"exact"`
	Caveats []string `json:"caveats"`
}

// A Node is one node in plain words.
type Node struct {
	ID    string   `json:"id"`
	Title string   `json:"title"`
	Words []string `json:"words"`
	Rules []Rule   `json:"rules,omitempty"` // of a reducer
}

// A Rule says which answers make a reducer emit an outcome.
type Rule struct {
	Outcome  protocol.Outcome `json:"outcome"`
	When     string           `json:"when"`
	Possible bool             `json:"possible"`
}

// An Ending is all the paths to one final outcome.
type Ending struct {
	Outcome      protocol.Outcome `json:"outcome"`
	PathCount    int              `json:"path_count"`
	MinReviews   int              `json:"min_reviews"`
	MaxReviews   int              `json:"max_reviews"`
	LongestHours int              `json:"longest_hours"`
	Paths        []Path           `json:"paths"` // the first MaxListedPaths
}

// A Path is one combination of what the reducers emit.
type Path struct {
	Steps        []Step `json:"steps"` // the nodes that run
	Reviews      int    `json:"reviews"`
	LongestHours int    `json:"longest_hours"`
}

// A Step is a node that runs, with its outcome if it is a reducer.
type Step struct {
	Node    string           `json:"node"`
	Outcome protocol.Outcome `json:"outcome,omitempty"`
}

// A Pool is how many people finish every path. Hosted seats need none.
type Pool struct {
	// People is enough if each is eligible for every node.
	People int `json:"people"`
	// Distinct is enough if nobody sits on two nodes.
	Distinct int `json:"distinct"`
	// Unfillable is the reachable nodes that name fewer users than they have seats.
	Unfillable []string `json:"unfillable"`
}

// Explain explains a protocol that protocol.Validate accepted.
func Explain(p *protocol.Protocol) *Explanation {
	e := &Explanation{Title: p.Title, ContentHash: p.Hash, Summary: summary(p), Unreachable: []string{}, Caveats: []string{}}
	w, work := newWalk(p), budget(maxWork)
	for _, domain := range p.Domains() {
		combinations, caveat := combine(domain, &work)
		w.constrain(domain.Reducers, combinations)
		if caveat != "" {
			e.Caveats = append(e.Caveats, quote.Sprintf("For the field %q of %s, %s. Some of the paths counted may be impossible.", domain.Field, domain.Node.ID, caveat))
		}
	}
	w.visit(0, cost{})
	e.Endings, e.Exact, e.Pool = w.endings[:], len(e.Caveats) == 0, Pool{Distinct: w.mostPeople, Unfillable: []string{}}
	for i, n := range p.Order {
		seen := w.steps[i].seen
		e.Nodes = append(e.Nodes, describe(p, n, seen))
		if seen == [skipped]bool{} {
			e.Unreachable = append(e.Unreachable, n.ID)
		} else if r := n.Review; r != nil && !r.Hosted {
			e.Pool.People = max(e.Pool.People, r.Count)
			if r.Eligibility.Rule == protocol.NamedUsers && len(r.Eligibility.UserIDs) < r.Count {
				e.Pool.Unfillable = append(e.Pool.Unfillable, n.ID)
			}
		}
	}
	return e
}
