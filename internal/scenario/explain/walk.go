package explain

import (
	"fmt"
	"slices"
	"time"

	"github.com/assize/assize/internal/protocol"
)

// A state is how a node settled. A review node that ran counts as unresolved.
type state uint8

const (
	accept state = iota
	reject
	unresolved
	skipped
)

var outcomes = [skipped]protocol.Outcome{protocol.Accept, protocol.Reject, protocol.Unresolved}

// A combination holds the states of the reducers of one field, two bits each, the first lowest.
type combination uint32

// A fork is the combinations that are still possible for the rest of a field's
// reducers. The nil fork allows all of them.
type fork struct {
	rest []combination
	next [skipped + 1]*fork
}

// after returns what is left of a fork once its next reducer has settled.
// Forks with the same combinations are the same fork.
func (w *walk) after(f *fork, s state) *fork {
	if f == nil {
		return nil
	}
	if f.next[s] == nil {
		var rest []combination
		for _, c := range f.rest {
			if s == skipped || state(c&3) == s {
				rest = append(rest, c>>2)
			}
		}
		slices.Sort(rest)
		rest = slices.Compact(rest)
		name := fmt.Sprint(rest)
		if w.known[name] == nil {
			w.known[name] = &fork{rest: rest}
		}
		f.next[s] = w.known[name]
	}
	return f.next[s]
}

// A step is a node, with other nodes named by their place in Protocol.Order.
type step struct {
	node          *protocol.Node
	needs, inputs []int
	when          int // -1 if it always runs
	wanted        state
	field         int           // index into walk.forks
	alone         [skipped]bool // the outcomes that it can emit, ignoring the other reducers of its field

	state state
	ends  int // in hours from the start, at the latest
	seen  [skipped]bool
}

type cost struct{ reviews, people, hours int }

// A walk counts every path. Sixteen nodes allow at most 3^14 of them.
type walk struct {
	steps            []step
	forks            []*fork
	output, deadline int
	endings          [skipped]Ending
	mostPeople       int
	known            map[string]*fork
	counted          map[memoKey][skipped]int // the paths from there to each outcome
}

// A memoKey holds everything that the rest of a walk depends on, so the paths
// that follow from equal keys are counted only once.
type memoKey struct {
	next   int
	cost   cost
	output state
	forks  [maxReducers]*fork
	ahead  [maxReducers + 1]pendingStep
}

// A pendingStep is what the settled steps have already fixed about a later step.
type pendingStep struct {
	conditionFailed bool
	starts          int16 // in hours, at the earliest
	// input is the position, from 1, of the first input that fixes the outcome: a
	// skipped review node, or a reducer that decided. as is that input's state.
	input uint8
	as    state
}

// shortWalk is the most steps that are quicker to visit again than to look up.
const shortWalk = 3

func newWalk(p *protocol.Protocol) *walk {
	place := func(id string) int { return slices.Index(p.Order, p.Node(id)) }
	w := &walk{output: place(p.Output), deadline: int(p.Deadline / time.Hour), known: map[string]*fork{}, counted: map[memoKey][skipped]int{}}
	for i, outcome := range outcomes {
		w.endings[i] = Ending{Outcome: outcome, Paths: []Path{}}
	}
	for _, n := range p.Order {
		s := step{node: n, when: -1}
		if n.When != nil {
			s.when, s.wanted = place(n.When.Node), state(slices.Index(outcomes[:], n.When.Outcome))
		}
		for _, id := range n.Dependencies {
			s.needs = append(s.needs, place(id))
		}
		if n.Reduce != nil {
			for _, id := range n.Reduce.Inputs {
				s.inputs = append(s.inputs, place(id))
			}
		}
		w.steps = append(w.steps, s)
	}
	return w
}

// constrain says what the reducers of one field can emit.
func (w *walk) constrain(reducers []*protocol.Node, can possible) {
	for i := range w.steps {
		if at := slices.Index(reducers, w.steps[i].node); at >= 0 {
			w.steps[i].field, w.steps[i].alone = len(w.forks), can.alone[at]
		}
	}
	var root *fork
	if can.together != nil {
		root = &fork{rest: can.together}
	}
	w.forks = append(w.forks, root)
}

func (w *walk) memoKey(next int, c cost) memoKey {
	key := memoKey{next: next, cost: c}
	copy(key.forks[:], w.forks)
	if w.output < next {
		key.output = w.steps[w.output].state
	}
	for i := next; i < len(w.steps); i++ {
		s, p := &w.steps[i], &key.ahead[i]
		p.conditionFailed = s.when >= 0 && s.when < next && w.steps[s.when].state != s.wanted
		for _, need := range s.needs {
			if need < next {
				p.starts = max(p.starts, int16(w.steps[need].ends))
			}
		}
		for at, input := range s.inputs {
			if settled := &w.steps[input]; input < next && (settled.state <= reject || settled.state == skipped && settled.node.Review != nil) {
				p.input, p.as = uint8(at+1), settled.state
				break
			}
		}
	}
	return key
}

// visit counts the paths onward from step i.
func (w *walk) visit(i int, c cost) {
	if len(w.steps)-i <= shortWalk {
		w.take(i, c)
		return
	}
	w.visitMemoized(i, c)
}

// visitMemoized reuses an earlier count of the paths from step i, unless some of
// them still have to be listed.
func (w *walk) visitMemoized(i int, c cost) {
	key := w.memoKey(i, c)
	paths, reusable := w.counted[key]
	for as, count := range paths {
		reusable = reusable && (count == 0 || len(w.endings[as].Paths) == MaxListedPaths)
	}
	if reusable {
		for as, count := range paths {
			w.endings[as].PathCount += count
		}
		return
	}
	for as := range paths {
		paths[as] = -w.endings[as].PathCount
	}
	w.take(i, c)
	for as := range paths {
		paths[as] += w.endings[as].PathCount
	}
	w.counted[key] = paths
}

func (w *walk) take(i int, c cost) {
	if i == len(w.steps) {
		w.recordPath(c)
		return
	}
	s := &w.steps[i]
	runs := s.when < 0 || w.steps[s.when].state == s.wanted
	s.ends = 0
	for _, need := range s.needs {
		s.ends = max(s.ends, w.steps[need].ends)
	}
	switch review := s.node.Review; {
	case review == nil && w.steps[s.inputs[0]].node.Review != nil:
		w.branch(i, runs, c)
	case !runs:
		w.settle(i, skipped, c)
	case review == nil:
		w.settle(i, w.coalesce(s), c)
	default:
		s.ends += w.deadline
		if c.reviews, c.hours = c.reviews+review.Count, max(c.hours, s.ends); !review.Hosted {
			c.people += review.Count
		}
		w.settle(i, unresolved, c)
	}
}

func (w *walk) settle(i int, as state, c cost) {
	if w.steps[i].state = as; as != skipped {
		w.steps[i].seen[as] = true
	}
	w.visit(i+1, c)
}

func (w *walk) coalesce(s *step) state {
	for _, input := range s.inputs {
		if as := w.steps[input].state; as <= reject {
			return as
		}
	}
	return unresolved
}

// branch follows each outcome of a reducer that reads answers.
func (w *walk) branch(i int, runs bool, c cost) {
	s := &w.steps[i]
	before := w.forks[s.field]
	switch {
	case !runs:
		w.forks[s.field] = w.after(before, skipped)
		w.settle(i, skipped, c)
	case w.steps[s.inputs[0]].state == skipped:
		w.settle(i, unresolved, c)
	default:
		for as := range skipped {
			if rest := w.after(before, as); s.alone[as] && (rest == nil || len(rest.rest) > 0) {
				w.forks[s.field] = rest
				w.settle(i, as, c)
			}
		}
	}
	w.forks[s.field] = before
}

func (w *walk) recordPath(c cost) {
	e := &w.endings[min(w.steps[w.output].state, unresolved)]
	if e.PathCount++; e.PathCount == 1 || c.reviews < e.MinReviews {
		e.MinReviews = c.reviews
	}
	e.MaxReviews, e.LongestHours, w.mostPeople = max(e.MaxReviews, c.reviews), max(e.LongestHours, c.hours), max(w.mostPeople, c.people)
	if len(e.Paths) == MaxListedPaths {
		return
	}
	path := Path{Reviews: c.reviews, LongestHours: c.hours}
	for _, s := range w.steps {
		switch {
		case s.state == skipped:
		case s.node.Review != nil:
			path.Steps = append(path.Steps, Step{Node: s.node.ID})
		default:
			path.Steps = append(path.Steps, Step{s.node.ID, outcomes[s.state]})
		}
	}
	e.Paths = append(e.Paths, path)
}
