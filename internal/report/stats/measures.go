package stats

import (
	"cmp"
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

// addAgreement compares a vote with each other one on its node. Where no reducer reads the node, there is nothing to compare.
func (a *answers) addAgreement(vote aggregate.Vote, all []aggregate.Vote) {
	for _, other := range all {
		if other.Assignment != vote.Assignment && other.Assignment.NodeId == vote.Assignment.NodeId && len(vote.Values) > 0 {
			a.agreement.add(slices.Equal(vote.Values, other.Values))
		}
	}
}

// A reading is a response field that a reducer reads, with the metric by which its reliability is measured.
type reading struct {
	protocolID, nodeID, field, metric string
	// place is the index of the field's value in a vote.
	place int
	// reducer is the first one that reads the field with this metric.
	reducer *protocol.Node
}

// readings caches the readings of each plan, by the plan's id.
type readings map[string][]*reading

func (r readings) of(plan *aggregate.Plan) []*reading {
	found, known := r[plan.ID]
	if known {
		return found
	}
	for _, node := range plan.Nodes {
		if node.Reduce == nil || node.Reduce.Op == protocol.Coalesce {
			continue
		}
		input, field := node.Reduce.Inputs[0], node.Reduce.Field
		read := &reading{plan.ID, input, field, nominal, slices.Index(plan.FieldsRead(input), field), node}
		if node.Reduce.Op == protocol.Threshold {
			read.metric = interval
		}
		if !slices.ContainsFunc(found, func(other *reading) bool {
			return other.nodeID == input && other.field == field && other.metric == read.metric
		}) {
			found = append(found, read)
		}
	}
	r[plan.ID] = found
	return found
}

type reliability map[*reading]*alpha

// add records one process as one unit, in Krippendorff's sense, of each field that reducers read. It
// takes only the votes for which counts is true.
func (r reliability) add(all []*reading, votes []aggregate.Vote, counts func(aggregate.Vote) bool) {
	for _, read := range all {
		values := make([]string, 0, 8)
		for _, vote := range votes {
			if vote.Assignment.NodeId == read.nodeID && counts(vote) {
				values = append(values, vote.Values[read.place])
			}
		}
		if len(values) == 0 {
			continue
		}
		if r[read] == nil {
			r[read] = &alpha{metric: read.metric}
		}
		r[read].add(values)
	}
}

func (r reliability) show() (shown []*v1.Reliability) {
	for _, read := range slices.SortedFunc(maps.Keys(r), func(a, b *reading) int {
		return cmp.Or(cmp.Compare(a.protocolID, b.protocolID), cmp.Compare(a.nodeID, b.nodeID), cmp.Compare(a.field, b.field), cmp.Compare(a.metric, b.metric))
	}) {
		shown = append(shown, &v1.Reliability{
			ProtocolId: read.protocolID, NodeId: read.nodeID, Field: read.field, Metric: read.metric,
			Alpha: r[read].value(), Units: uint64(r[read].units), Answers: uint64(r[read].values),
		})
	}
	return shown
}
