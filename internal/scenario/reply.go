package scenario

import (
	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// reply runs the next seat of a hosted node, as soon as its back-off allows.
func (r *run) reply(step *jsondoc.Value) error {
	nodeID, _ := r.seat(step, "reply")
	invalid := r.is(step.Get("invalid"), jsondoc.Bool, "invalid") && jsonOf(step, "invalid") == "true"
	if len(r.failures) > 0 {
		return nil
	}
	if from := aggregate.NextLease(r.process.Progress, r.process.Plan, r.process.Plan.Node(nodeID)); from.After(r.now) {
		if err := r.wait(from.Sub(r.now)); err != nil {
			return err
		}
	}
	id := r.nextID()
	if err := r.do(aggregate.Lease{NodeID: nodeID, AssignmentID: id}); err != nil {
		return err
	}
	given := &jsondoc.Value{Kind: jsondoc.Object}
	for _, member := range step.Members {
		if member.Key != "reply" && member.Key != "invalid" && member.Key != "refused" {
			given.Members = append(given.Members, member)
		}
	}
	command := r.process.Judge(id, string(given.JSON()), new(ev.Usage))
	switch failed, fails := command.(aggregate.Fail); {
	case fails && !invalid:
		r.add(step, "reply: expected a valid reply, got %s", aggregate.DescribeFailure(failed.Failure))
	case !fails && invalid:
		r.add(step, "reply: expected an invalid reply, and it meets the rubric")
	}
	return r.do(command)
}
