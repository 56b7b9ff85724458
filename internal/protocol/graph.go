package protocol

import (
	"slices"
	"strconv"
	"strings"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// linkGraph checks every reference between nodes and, if there is no cycle, orders them.
func (v *validator) linkGraph() {
	p := v.protocol
	for _, n := range p.Nodes {
		if first := p.Node(n.ID); first != n && v.wellFormed(n.at("/id")) {
			v.fail("duplicate_node", n.at("/id"), "the id %s already belongs to %s; rename one of them", jsondoc.Quote(n.ID), first.at(""))
		}
		if n.When != nil {
			v.wantReducer(n.When.Node, n.at("/when/node"), "only a reduce node has an outcome to wait for")
		}
		if n.Review != nil {
			for i, id := range n.Review.PriorNodes {
				v.resolve(id, n.at("/visibility/prior_nodes/"+strconv.Itoa(i)))
			}
		}
		if n.Reduce != nil {
			v.linkInputs(n)
		}
	}
	v.wantReducer(p.Output, "/output", "the output must be a reduce node")
	v.order()
}

// resolve returns the node that the reference at path names, or nil.
func (v *validator) resolve(id, path string) *Node {
	if !v.wellFormed(path) {
		return nil
	}
	n := v.protocol.Node(id)
	if n != nil {
		return n
	}
	var ids []string
	for _, other := range v.protocol.Nodes {
		if !v.wellFormed(other.at("/id")) {
			return nil // it may be the one that is meant
		}
		ids = append(ids, other.ID)
	}
	if len(ids) > 0 || v.wellFormed("/nodes") {
		v.fail("unknown_node", path, "there is no node %s%s", jsondoc.Quote(id), suggest(id, ids, "; use "+choices(ids, jsondoc.Quote)))
	}
	return nil
}

func (v *validator) wantReducer(id, path, because string) {
	if n := v.resolve(id, path); n != nil && n.Review != nil {
		v.fail("wrong_node_type", path, "%s is a review node, and %s; name a reducer that reads it", jsondoc.Quote(id), because)
	}
}

func (v *validator) linkInputs(n *Node) {
	r := n.Reduce
	readsAnswers := r.Op == KOfN || r.Op == Threshold
	if readsAnswers && len(r.Inputs) != 1 && v.wellFormed(n.at("/inputs")) {
		v.fail("input_count", n.at("/inputs"), "%s reads exactly one review node, not %d; give each its own reducer and coalesce those", r.Op, len(r.Inputs))
	}
	for i, id := range r.Inputs {
		path := n.at("/inputs/" + strconv.Itoa(i))
		if r.Op == Coalesce {
			v.wantReducer(id, path, "coalesce reads outcomes")
		} else if input := v.resolve(id, path); input != nil && input.Reduce != nil && readsAnswers {
			v.fail("wrong_node_type", path, "%s is a reduce node, and %s reads answers; name a review node, or use coalesce", jsondoc.Quote(id), r.Op)
		}
	}
}

// order sets Protocol.Order, or reports a cycle.
func (v *validator) order() {
	p := v.protocol
	waiting := slices.Clone(p.Nodes)
	blocker := func(n *Node) *Node {
		for _, id := range n.Dependencies {
			if dependency := p.Node(id); id != "" && slices.Contains(waiting, dependency) {
				return dependency
			}
		}
		return nil
	}
	for len(waiting) > 0 {
		next := slices.IndexFunc(waiting, func(n *Node) bool { return blocker(n) == nil })
		if next < 0 {
			v.reportCycle(waiting[0], blocker)
			return
		}
		p.Order = append(p.Order, waiting[next])
		waiting = slices.Delete(waiting, next, next+1)
	}
}

func (v *validator) reportCycle(n *Node, blocker func(*Node) *Node) {
	var trail []*Node
	for ; !slices.Contains(trail, n); n = blocker(n) {
		trail = append(trail, n)
	}
	var names []string
	for _, member := range append(trail[slices.Index(trail, n):], n) {
		names = append(names, jsondoc.Quote(member.ID))
	}
	v.fail("cycle", n.at(""), "%s waits for %s, so it can never start; remove one of these links from inputs, prior_nodes or when",
		names[0], strings.Join(names[1:], ", which waits for "))
}

// checkReachability finds the nodes that the output does not depend on.
func (v *validator) checkReachability() {
	p := v.protocol
	output := p.Node(p.Output)
	if output == nil || output.Reduce == nil || len(p.Order) < len(p.Nodes) || !v.graphIsComplete() {
		return
	}
	ancestors := map[string]bool{}
	for _, n := range slices.Backward(p.Order) {
		if n == output || ancestors[n.ID] {
			for _, id := range n.Dependencies {
				ancestors[id] = true
			}
		}
	}
	for _, n := range p.Nodes {
		switch {
		case n == output || ancestors[n.ID]:
		case n.When != nil && ancestors[n.When.Node]:
			v.warn("no_effect", n.at(""), "%s cannot affect the output, yet the process waits for it; feed it into %s, or remove it", jsondoc.Quote(n.ID), jsondoc.Quote(p.Output))
		default:
			v.fail("stray_node", n.at(""), "the output %s depends neither on %s nor on its when; connect it through inputs or prior_nodes, or remove it", jsondoc.Quote(p.Output), jsondoc.Quote(n.ID))
		}
	}
}

// graphIsComplete reports whether every link was read and leads to exactly one node.
func (v *validator) graphIsComplete() bool {
	p := v.protocol
	for _, n := range p.Nodes {
		dangling := slices.ContainsFunc(n.Dependencies, func(id string) bool { return p.Node(id) == nil })
		if dangling || p.Node(n.ID) != n || !v.wellFormed(n.at("/id"), n.at("/type"), n.at("/when"), n.at("/inputs"), n.at("/visibility/prior_nodes")) {
			return false
		}
	}
	return true
}
