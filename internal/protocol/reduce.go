package protocol

import (
	"math/big"
	"slices"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// The three reducer operations.
const (
	KOfN      = "k_of_n"
	Threshold = "threshold"
	Coalesce  = "coalesce"
)

// How a threshold combines its numbers.
const (
	Mean   = "mean"
	Median = "median"
	Min    = "min"
	Max    = "max"
)

// Reduce is a node that turns answers, or other outcomes, into an outcome.
type Reduce struct {
	Op     string
	Inputs []string
	Field  string // the response field that KOfN and Threshold read
	Config []byte // canonical JSON

	Accept, Reject Quorum // KOfN

	Aggregate           string   // Threshold: Mean, Median, Min or Max
	AcceptGTE, RejectLT *big.Rat // Threshold; read-only
}

// Quorum is one side of a KOfN. It holds when K responses have one of Values.
type Quorum struct {
	Values []string // canonical JSON
	K      int
}

// Reduction is a reducer's outcome with the intermediate value that explains it.
type Reduction struct {
	Outcome                      Outcome
	AcceptMatches, RejectMatches int // KOfN
	// Aggregate is a Threshold's exact value: a plain decimal where one exists,
	// else "n/d". It is empty when there were no responses.
	Aggregate string
	Chosen    string // Coalesce: the input that decided, if any did
}

// Values runs a KOfN or a Threshold. Each value is the canonical JSON of the
// field in one response. A Threshold that is given anything but numbers, which
// a checked response cannot hold, is unresolved.
func (r *Reduce) Values(values []string) Reduction {
	if r.Op == Threshold {
		return r.threshold(values)
	}
	result := Reduction{Outcome: Unresolved, AcceptMatches: r.Accept.matches(values), RejectMatches: r.Reject.matches(values)}
	switch {
	case len(values) == 0:
	case result.AcceptMatches >= r.Accept.K:
		result.Outcome = Accept
	case result.RejectMatches >= r.Reject.K:
		result.Outcome = Reject
	}
	return result
}

// Lean returns the outcome that one value points to when taken by itself. For a
// KOfN, that is the side that the value counts towards.
func (r *Reduce) Lean(value string) Outcome {
	alone := *r
	alone.Accept.K, alone.Reject.K = 1, 1
	return alone.Values([]string{value}).Outcome
}

// Outcomes runs a Coalesce on the outcomes of its Inputs, in that order. The
// empty outcome stands for a skipped input.
func (r *Reduce) Outcomes(inputs []Outcome) Reduction {
	for i, outcome := range inputs {
		if outcome == Accept || outcome == Reject {
			return Reduction{Outcome: outcome, Chosen: r.Inputs[i]}
		}
	}
	return Reduction{Outcome: Unresolved}
}

func (q Quorum) matches(values []string) int {
	count := 0
	for _, value := range values {
		if slices.Contains(q.Values, value) {
			count++
		}
	}
	return count
}

func (r *Reduce) threshold(values []string) Reduction {
	numbers := make([]*big.Rat, len(values))
	for i, value := range values {
		parsed, _ := jsondoc.ParseJSON([]byte(value))
		numbers[i] = exact(parsed)
	}
	if len(numbers) == 0 || slices.Contains(numbers, nil) {
		return Reduction{Outcome: Unresolved}
	}
	value := aggregate(r.Aggregate, numbers)
	result := Reduction{Outcome: Unresolved, Aggregate: Decimal(value)}
	switch {
	case value.Cmp(r.AcceptGTE) >= 0:
		result.Outcome = Accept
	case value.Cmp(r.RejectLT) < 0:
		result.Outcome = Reject
	}
	return result
}

func aggregate(how string, numbers []*big.Rat) *big.Rat {
	slices.SortFunc(numbers, (*big.Rat).Cmp)
	last := len(numbers) - 1
	switch how {
	case Min:
		return numbers[0]
	case Max:
		return numbers[last]
	case Median:
		numbers = []*big.Rat{numbers[last/2], numbers[(last+1)/2]}
	}
	sum := new(big.Rat)
	for _, n := range numbers {
		sum.Add(sum, n)
	}
	return sum.Quo(sum, big.NewRat(int64(len(numbers)), 1))
}

// Decimal writes a number exactly: as a plain decimal if it has one, and otherwise
// as "n/d". Aggregates are recorded in this form, so it must never change.
func Decimal(value *big.Rat) string {
	if places, terminates := value.FloatPrec(); terminates {
		return value.FloatString(places)
	}
	return value.String()
}
