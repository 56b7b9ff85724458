package stats

import (
	"crypto/sha256"
	"math/big"
)

// The two ways in which alpha measures how far apart two values are.
const (
	nominal  = "nominal"  // 0 if they are equal, else 1
	interval = "interval" // the square of their difference
)

// alpha accumulates Krippendorff's alpha exactly, one unit at a time. It keeps
// sums, and for the nominal metric a count for each distinct value.
type alpha struct {
	metric string
	units  uint64
	all    pool
	// within is the sum, over all units, of the unit's disagreement divided by (its size - 1).
	within big.Rat
}

// add takes the values given to one unit, as canonical JSON. A value that has
// no other to be paired with says nothing about agreement.
func (a *alpha) add(values []string) {
	if len(values) < 2 {
		return
	}
	var unit pool
	for _, value := range values {
		unit.add(a.metric, value)
		a.all.add(a.metric, value)
	}
	share := unit.disagreement(a.metric)
	a.within.Add(&a.within, share.Quo(share, big.NewRat(unit.size-1, 1)))
	a.units++
}

// value returns 1 - observed/expected disagreement, or nil if the expected disagreement is zero.
func (a *alpha) value() *float64 {
	expected := a.all.disagreement(a.metric)
	if expected.Sign() == 0 {
		return nil
	}
	ratio := new(big.Rat).Mul(&a.within, big.NewRat(a.all.size-1, 1))
	nearest, _ := ratio.Sub(big.NewRat(1, 1), ratio.Quo(ratio, expected)).Float64()
	return &nearest
}

// A pool keeps the running totals from which the sum of the pairwise distances between some values is computed.
type pool struct {
	size         int64
	counts       map[[sha256.Size]byte]int64 // by hash, since a value can be long
	unequalPairs int64
	sum, squares big.Rat
}

func (p *pool) add(metric, value string) {
	if metric == nominal {
		if p.counts == nil {
			p.counts = map[[sha256.Size]byte]int64{}
		}
		key := sha256.Sum256([]byte(value))
		p.unequalPairs += p.size - p.counts[key]
		p.counts[key]++
	} else if number, ok := new(big.Rat).SetString(value); ok { // a threshold's field is a required number
		p.sum.Add(&p.sum, number)
		p.squares.Add(&p.squares, number.Mul(number, number))
	}
	p.size++
}

// disagreement sums the distance over every pair of values.
func (p *pool) disagreement(metric string) *big.Rat {
	if metric == nominal {
		return big.NewRat(p.unequalPairs, 1)
	}
	total := new(big.Rat).Mul(big.NewRat(p.size, 1), &p.squares)
	return total.Sub(total, new(big.Rat).Mul(&p.sum, &p.sum))
}
