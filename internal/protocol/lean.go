package protocol

// Lean returns what a KOfN or a Threshold makes of one value alone: for a KOfN,
// the side that the value counts towards.
func (r *Reduce) Lean(value string) Outcome {
	alone := *r
	alone.Accept.K, alone.Reject.K = 1, 1
	return alone.Values([]string{value}).Outcome
}
