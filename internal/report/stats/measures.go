package stats

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/protocol"
)

type rate struct{ count, total uint64 }

func (r *rate) add(counts bool) {
	r.total++
	if counts {
		r.count++
	}
}

func (r *rate) show() *v1.Rate {
	shown := &v1.Rate{Count: r.count, Total: r.total}
	if r.total > 0 {
		shown.Value = new(float64(r.count) / float64(r.total))
	}
	return shown
}

type durations []time.Duration

// percentile interpolates between the two nearest ranks. It returns nil for an empty list.
func (d durations) percentile(percent int) *durationpb.Duration {
	if len(d) == 0 {
		return nil
	}
	slices.Sort(d)
	place := (len(d) - 1) * percent
	below, above := d[place/100], d[(place+99)/100]
	return durationpb.New(below + (above-below)/100*time.Duration(place%100))
}

// claims counts how claims ended.
type claims struct{ lapses, declines rate }

func (c *claims) add(assignment *v1.Assignment) {
	c.lapses.add(assignment.Status == aggregate.Lapsed)
	c.declines.add(assignment.Status == aggregate.Declined)
}

// answers measures the answers of one reviewer, or of one kind of assistance.
type answers struct {
	times     durations
	agreement rate
}

func (a *answers) addAgreement(p *aggregate.Process, assignment *v1.Assignment) {
	outcome := p.Progress.Outcome
	if outcome != aggregate.OutcomeOf(protocol.Accept) && outcome != aggregate.OutcomeOf(protocol.Reject) {
		return
	}
	if reducer := judgeOf(p, assignment.NodeId); reducer != nil {
		lean := reducer.Lean(aggregate.FieldOf(p.Answer(assignment.Id), reducer.Field))
		a.agreement.add(aggregate.OutcomeOf(lean) == outcome)
	}
}

// judgeOf returns the reducer that says whether an answer to a review node leans to accept or to
// reject. Among the reducers that read the node, it is the one that decided the process, or else
// the first. It returns nil if no reducer reads the node.
func judgeOf(p *aggregate.Process, nodeID string) (judge *protocol.Reduce) {
	for _, node := range p.Plan.Nodes {
		if node.Reduce != nil && node.Reduce.Inputs[0] == nodeID && (judge == nil || node.ID == p.Progress.DecidingNodeId) {
			judge = node.Reduce
		}
	}
	return judge
}

// A reading identifies a response field that a reducer reads, and the metric by which its
// reliability is measured.
type reading struct{ protocolID, nodeID, field, metric string }

// keep returns what a tally holds of a field's value. Nominal values are only compared for
// equality, so a hash stands in for a long one.
func (r reading) keep(value string) string {
	if r.metric != nominal || len(value) < sha256.Size {
		return value
	}
	sum := sha256.Sum256([]byte(value))
	return string(sum[:])
}

type reliability map[reading]*alpha

// add records the given completed assignments of one process as one unit, in Krippendorff's sense,
// for each field that reducers read.
func (r reliability) add(p *aggregate.Process, answered []*v1.Assignment) {
	taken := map[reading]bool{}
	for _, node := range p.Plan.Nodes {
		reducer := node.Reduce
		if reducer == nil || reducer.Op == protocol.Coalesce {
			continue
		}
		read := reading{p.Plan.ID, reducer.Inputs[0], reducer.Field, nominal}
		if reducer.Op == protocol.Threshold {
			read.metric = interval
		}
		var values []string
		for _, assignment := range answered {
			if assignment.NodeId == read.nodeID {
				values = append(values, read.keep(aggregate.FieldOf(p.Answer(assignment.Id), read.field)))
			}
		}
		if len(values) == 0 || taken[read] {
			continue
		}
		if taken[read] = true; r[read] == nil {
			r[read] = &alpha{metric: read.metric}
		}
		r[read].add(values)
	}
}

func (r reliability) show() (shown []*v1.Reliability) {
	for _, read := range slices.SortedFunc(maps.Keys(r), func(a, b reading) int {
		return cmp.Or(cmp.Compare(a.protocolID, b.protocolID), cmp.Compare(a.nodeID, b.nodeID), cmp.Compare(a.field, b.field), cmp.Compare(a.metric, b.metric))
	}) {
		shown = append(shown, &v1.Reliability{
			ProtocolId: read.protocolID, NodeId: read.nodeID, Field: read.field, Metric: read.metric,
			Alpha: r[read].value(), Units: r[read].units, Answers: uint64(r[read].all.size),
		})
	}
	return shown
}
