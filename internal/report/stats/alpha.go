package stats

import (
	"math/big"
	"strconv"
)

// The two ways in which alpha measures how far apart two values are.
const (
	nominal  = "nominal"  // 0 if they are equal, else 1
	interval = "interval" // the square of their difference
)

// sumBits is the precision of sums. A double's square takes 106 bits, so values that differ only
// in their last bit are still told apart among 2^40 others.
const sumBits = 192

// alpha accumulates Krippendorff's alpha, one unit at a time. It keeps sums, and for the nominal
// metric a count for each distinct value.
type alpha struct {
	metric        string
	units, values int64
	// within sums the units' disagreements, for each size of unit.
	within map[int]*big.Float
	counts map[string]int64
	// all is of every value, and unit is scratch space.
	all, unit moments
}

// add takes the values given to one unit, as canonical JSON. A value that has
// no other to be paired with says nothing about agreement.
func (a *alpha) add(values []string) {
	size := len(values)
	if size < 2 {
		return
	}
	if a.within == nil {
		a.within, a.counts = map[int]*big.Float{}, map[string]int64{}
	}
	if a.within[size] == nil {
		a.within[size] = newSum()
	}
	a.units, a.values = a.units+1, a.values+int64(size)
	if a.metric == interval {
		a.unit.reset(values)
		a.all.add(&a.unit)
		a.unit.addDisagreement(a.within[size], int64(size))
		return
	}
	var unequal int64
	for i, value := range values {
		a.counts[shorten(value)]++
		for _, other := range values[:i] {
			if other != value {
				unequal++
			}
		}
	}
	if unequal > 0 {
		a.within[size].Add(a.within[size], new(big.Float).SetInt64(unequal))
	}
}

// value returns 1 - observed/expected disagreement, or nil if the expected disagreement is zero.
func (a *alpha) value() *float64 {
	expected, observed := newSum(), newSum()
	if a.metric == interval {
		a.all.addDisagreement(expected, a.values)
	} else {
		unequal := a.values * a.values
		for _, count := range a.counts {
			unequal -= count * count
		}
		expected.SetInt64(unequal / 2)
	}
	if expected.Sign() == 0 {
		return nil
	}
	for size, within := range a.within {
		observed.Add(observed, newSum().Quo(within, big.NewFloat(float64(size-1))))
	}
	observed.Mul(observed, big.NewFloat(float64(a.values-1)))
	ratio, _ := observed.Quo(observed, expected).Float64()
	return new(1 - ratio)
}

func newSum() *big.Float { return new(big.Float).SetPrec(sumBits) }

// moments are the sum of some numbers, and of their squares.
type moments struct{ sum, squares, one, product big.Float }

func (m *moments) reset(values []string) {
	m.sum.SetPrec(sumBits).SetInt64(0)
	m.squares.SetPrec(sumBits).SetInt64(0)
	for _, value := range values {
		number, _ := strconv.ParseFloat(value, 64) // a threshold's field is a required number
		m.one.SetFloat64(number)
		m.sum.Add(&m.sum, &m.one)
		m.squares.Add(&m.squares, m.product.SetPrec(sumBits).Mul(&m.one, &m.one))
	}
}

func (m *moments) add(other *moments) {
	m.sum.Add(&m.sum, &other.sum)
	m.squares.Add(&m.squares, &other.squares)
}

// addDisagreement adds the squared distances between every two of count numbers to a total.
func (m *moments) addDisagreement(total *big.Float, count int64) {
	total.Add(total, m.product.SetPrec(sumBits).Mul(m.one.SetInt64(count), &m.squares))
	total.Sub(total, m.product.Mul(&m.sum, &m.sum))
}
