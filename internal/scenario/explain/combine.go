package explain

import (
	"maps"
	"math/big"
	"slices"

	"github.com/assize/assize/internal/protocol"
)

const (
	// maxWork bounds the tallies that one explanation makes.
	maxWork = 600_000
	// maxReducers is the most reducers that can read one field: a document has at
	// most 16 nodes, and one of them is the input.
	maxReducers = 15
)

type budget int

// possible is what the reducers of one field can emit.
type possible struct {
	alone    [][skipped]bool // the outcomes that each reducer can emit, ignoring the others
	together []combination   // nil if it is not known which outcomes can happen together
}

// combine works out what a field's reducers can emit. If the result may include
// impossible outcomes, caveat says why.
func combine(d *protocol.Domain, work *budget) (can possible, caveat string) {
	var reducers []*protocol.Reduce
	seats, known := d.Node.Review.Count, len(d.All)+len(d.Landmarks) > 0
	for _, n := range d.Reducers {
		r := n.Reduce
		reducers = append(reducers, r)
		can.alone = append(can.alone, [skipped]bool{r.Accept.K <= seats, r.Reject.K <= seats, r.Op == protocol.KOfN || r.RejectLT.Cmp(r.AcceptGTE) < 0})
	}
	if !known {
		return can, "the values that the response schema allows could not be worked out"
	}
	for i := range reducers {
		if single := search(reducers[i:i+1], d, work); single != nil {
			for as := range skipped {
				can.alone[i][as] = slices.Contains(single, combination(as))
			}
			if len(reducers) == 1 {
				return can, ""
			}
		}
	}
	if can.together = search(reducers, d, work); can.together == nil {
		caveat = "the answers combine in too many ways to try them all, so each reducer was taken by itself"
	}
	return can, caveat
}

// averages reports whether a reducer's outcome depends on the answers' values,
// and not only on how many fall on each side of its cut-offs.
func averages(r *protocol.Reduce, seats int) bool {
	return r.Aggregate == protocol.Mean && seats > 1 || r.Aggregate == protocol.Median && seats%2 == 0
}

// search returns exactly the combinations that some answers give, or nil if it cannot.
func search(reducers []*protocol.Reduce, d *protocol.Domain, work *budget) []combination {
	seats, found := d.Node.Review.Count, map[combination]bool{}
	counted := !slices.ContainsFunc(reducers, func(r *protocol.Reduce) bool { return averages(r, seats) })
	alike := !slices.ContainsFunc(reducers, func(r *protocol.Reduce) bool { return r.Aggregate != reducers[0].Aggregate })
	var tries [][]protocol.Value
	switch {
	case len(d.Landmarks) > 0 && counted:
		tries = append(tries, d.Landmarks)
	case len(d.Landmarks) > 0 && alike:
		// If an average can fall between two cut-offs at all, it can do so with
		// answers taken from the two landmarks around the lower cut-off.
		for i := range d.Landmarks {
			tries = append(tries, d.Landmarks[i:min(i+2, len(d.Landmarks))])
		}
	case len(d.All) > 0:
		tries = append(tries, d.All)
	}
	for _, values := range tries {
		if !newEnumeration(reducers, seats, values).run(found, work) {
			return nil
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// A tally is all that reducers need to know of some answers, taken in ascending order.
type tally struct {
	// sides counts the answers for each reducer's accept and reject, up to its
	// quorum. A median of an even count marks one side once it has the middle two.
	sides  [maxReducers][2]uint8
	middle int    // the first of the middle two, until the second comes
	sum    string // big-endian, if a reducer takes the mean
}

// A choice is an answer that a reviewer can give.
type choice struct {
	sides [maxReducers][2]bool
	units *big.Int // above the lowest choice; nil if no reducer averages
}

// An enumeration tries every way to fill a node's seats from some choices.
type enumeration struct {
	reducers []*protocol.Reduce
	seats    int
	choices  []choice
	quorums  [][2]int
	// cutoffs are, for each reducer that averages, the least sums of units that
	// reach its accept_gte and its reject_lt.
	cutoffs [][2]*big.Int
	sums    bool
}

func newEnumeration(reducers []*protocol.Reduce, seats int, values []protocol.Value) *enumeration {
	e := &enumeration{reducers: reducers, seats: seats, choices: make([]choice, len(values)), cutoffs: make([][2]*big.Int, len(reducers))}
	averaged := false
	for i, r := range reducers {
		e.quorums = append(e.quorums, quorums(r, seats))
		if averages(r, seats) {
			averaged, e.sums = true, e.sums || r.Aggregate == protocol.Mean
			continue
		}
		side := map[string]state{}
		for as, q := range []protocol.Quorum{r.Accept, r.Reject} {
			for _, value := range q.Values {
				side[value] = state(as)
			}
		}
		for j, value := range values {
			if r.Op == protocol.Threshold {
				e.choices[j].sides[i] = [2]bool{value.Number.Cmp(r.AcceptGTE) >= 0, value.Number.Cmp(r.RejectLT) < 0}
			} else if as, named := side[value.JSON]; named {
				e.choices[j].sides[i][as] = true
			}
		}
	}
	if averaged {
		e.measure(values)
	}
	seen := map[choice]bool{}
	e.choices = slices.DeleteFunc(e.choices, func(c choice) (repeated bool) {
		repeated, seen[c] = seen[c], true
		return repeated
	})
	return e
}

// quorums returns how many answers a reducer needs on its accept and reject sides.
func quorums(r *protocol.Reduce, seats int) [2]int {
	switch {
	case r.Op == protocol.KOfN:
		return [2]int{r.Accept.K, r.Reject.K}
	case averages(r, seats):
		return [2]int{1, 1}
	case r.Aggregate == protocol.Min:
		return [2]int{seats, 1}
	case r.Aggregate == protocol.Max:
		return [2]int{1, seats}
	}
	return [2]int{seats/2 + 1, seats/2 + 1}
}

// measure restates the values and cut-offs in whole units above the lowest value.
func (e *enumeration) measure(values []protocol.Value) {
	scale := big.NewRat(1, 1)
	for _, value := range values {
		scale.Mul(scale, new(big.Rat).SetInt(new(big.Rat).Mul(value.Number, scale).Denom()))
	}
	units := func(n *big.Rat, times int) *big.Int { // rounded up
		below := new(big.Rat).Sub(values[0].Number, n)
		below.Mul(below, scale).Mul(below, big.NewRat(int64(times), 1))
		floor := new(big.Int).Div(below.Num(), below.Denom())
		return floor.Neg(floor)
	}
	for j, value := range values {
		e.choices[j].units = units(value.Number, 1)
	}
	for i, r := range e.reducers {
		if terms := map[string]int{protocol.Mean: e.seats, protocol.Median: 2}[r.Aggregate]; averages(r, e.seats) {
			e.cutoffs[i] = [2]*big.Int{units(r.AcceptGTE, terms), units(r.RejectLT, terms)}
		}
	}
}

// run adds what the reducers can emit to found. It reports false if the work ran out.
func (e *enumeration) run(found map[combination]bool, work *budget) bool {
	// Giving up leaves half of the work for the fields that follow.
	reserve := *work / 2
	filled := make([]map[tally]bool, e.seats) // by the number of answers so far
	for i := range filled {
		filled[i] = map[tally]bool{}
	}
	filled[0][tally{}] = true
	var sum big.Int
	for choice := range e.choices {
		for answers, tallies := range filled {
			for t := range tallies {
				if *work -= budget(1 + len(t.sum)/32); *work < reserve {
					*work = reserve // so that the work left does not depend on the order of the map
					return false
				}
				if e.add(&t, choice, answers+1, &sum); answers+1 < e.seats {
					filled[answers+1][t] = true
				} else {
					found[e.outcomes(&t)] = true
				}
			}
		}
	}
	return true
}

// add makes a choice the nth answer. sum is scratch space.
func (e *enumeration) add(t *tally, choice, nth int, sum *big.Int) {
	c, first := &e.choices[choice], t.middle
	t.middle = 0
	if e.sums {
		t.sum = string(sum.Add(sum.SetBytes([]byte(t.sum)), c.units).Bytes())
	}
	for i, r := range e.reducers {
		switch cutoffs := e.cutoffs[i]; {
		case cutoffs[accept] == nil:
			for side, counts := range c.sides[i] {
				if counts && int(t.sides[i][side]) < e.quorums[i][side] {
					t.sides[i][side]++
				}
			}
		case r.Aggregate == protocol.Mean:
			if nth == e.seats {
				t.sides[i] = sidesOf(sum.SetBytes([]byte(t.sum)), cutoffs)
			}
		case nth == e.seats/2:
			t.middle = choice
		case nth == e.seats/2+1:
			t.sides[i] = sidesOf(sum.Add(e.choices[first].units, c.units), cutoffs)
		}
	}
}

func sidesOf(sum *big.Int, cutoffs [2]*big.Int) (sides [2]uint8) {
	if sum.Cmp(cutoffs[accept]) >= 0 {
		sides[accept] = 1
	} else if sum.Cmp(cutoffs[reject]) < 0 {
		sides[reject] = 1
	}
	return sides
}

func (e *enumeration) outcomes(t *tally) (c combination) {
	for i, quorum := range e.quorums {
		as := accept
		for as < unresolved && int(t.sides[i][as]) < quorum[as] {
			as++
		}
		c |= combination(as) << (2 * i)
	}
	return c
}
