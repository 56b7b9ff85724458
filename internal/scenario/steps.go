package scenario

import (
	"slices"
	"strconv"
	"strings"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// An action is a kind of step: the key that names it, and its other keys.
type action struct {
	name string
	keys []string
	play func(r *run, step *jsondoc.Value) error
}

var actions = []action{
	{"claim", []string{"as", "refused"}, (*run).claim},
	{"respond", []string{"as", "response", "rationale_md", "citations", "confidence", "assistance", "refused"}, (*run).respond},
	{"reply", []string{"response", "rationale_md", "citations", "confidence", "invalid", "refused"}, (*run).reply},
	{"decline", []string{"as", "reason", "refused"}, (*run).decline},
	{"cancel", []string{"refused"}, func(r *run, step *jsondoc.Value) error { return r.do(aggregate.Cancel{Reason: r.text(step, "cancel")}) }},
	{"retry", []string{"under", "conflicted", "drop_answers", "drop_nodes", "fresh", "refused"}, (*run).retryStep},
	{"wait", nil, (*run).pause},
	{"join", []string{"as"}, func(r *run, step *jsondoc.Value) error { return r.belong(step, "join") }},
	{"leave", []string{"as"}, func(r *run, step *jsondoc.Value) error { return r.belong(step, "leave") }},
	{"expect", nil, func(r *run, step *jsondoc.Value) error { r.expect(step.Get("expect")); return nil }},
}

func (r *run) step(step *jsondoc.Value) {
	at := slices.IndexFunc(actions, func(a action) bool { return step.Get(a.name) != nil })
	if at < 0 {
		names := make([]string, len(actions))
		for i, known := range actions {
			names[i] = known.name
		}
		if r.is(step, jsondoc.Object, "a step") && len(step.Members) > 0 {
			r.add(step, "a step has no action %s%s", jsondoc.Quote(step.Members[0].Key), jsondoc.Hint(step.Members[0].Key, names))
		} else if len(r.failures) == 0 {
			r.add(step, "a step needs one of %s", strings.Join(names, ", "))
		}
		return
	}
	chosen := actions[at]
	if !r.object(step, "a "+chosen.name+" step", append([]string{chosen.name}, chosen.keys...)...) {
		return
	}
	if slices.Contains(chosen.keys, "as") && r.text(step, "as") == "" {
		r.add(step, "a %s step needs as: the person who does it", chosen.name)
		return
	}
	wanted, err := r.text(step, "refused"), chosen.play(r, step)
	switch refused := refusal.As(err); {
	case len(r.failures) > 0: // the step was malformed
	case wanted == "" && err != nil:
		r.add(step, "%s: expected success, got %v", chosen.name, err)
	case wanted != "" && err == nil:
		r.add(step, "%s: expected the refusal %s, got success", chosen.name, wanted)
	case wanted != "" && (refused == nil || refused.Reason.Word != wanted):
		r.add(step, "%s: expected the refusal %s, got %v", chosen.name, wanted, err)
	}
}

// seat returns the review node and the person that a step names.
func (r *run) seat(step *jsondoc.Value, key string) (nodeID, person string) {
	nodeID = r.text(step, key)
	r.checkReviewNode(step, nodeID)
	return nodeID, r.text(step, "as")
}

func (r *run) checkReviewNode(at *jsondoc.Value, nodeID string) {
	if known := r.process.Plan.ReviewNodes(); len(r.failures) == 0 && !slices.Contains(known, nodeID) {
		r.add(at, "the protocol has no review node %s%s", jsondoc.Quote(nodeID), jsondoc.Hint(nodeID, known))
	}
}

func (r *run) claim(step *jsondoc.Value) error { return r.claimSeat(r.seat(step, "claim")) }

func (r *run) respond(step *jsondoc.Value) error {
	nodeID, person := r.seat(step, "respond")
	return r.answerSeat(nodeID, person, r.answer(step))
}

func (r *run) answer(step *jsondoc.Value) *ev.Answer {
	answer := &ev.Answer{ResponseJson: jsonOf(step, "response"), RationaleMd: r.text(step, "rationale_md")}
	for _, citation := range r.items(step.Get("citations"), "citations") {
		r.object(citation, "a citation", "uri", "locator", "quote")
		answer.Citations = append(answer.Citations, &ev.Citation{Uri: r.text(citation, "uri"), Locator: r.text(citation, "locator"), Quote: r.text(citation, "quote")})
	}
	if confidence := step.Get("confidence"); r.is(confidence, jsondoc.Number, "confidence") {
		value, _ := strconv.ParseFloat(confidence.Text, 64) // the reader gives only numbers that a double holds
		answer.Confidence = &value
	}
	if declared := step.Get("assistance"); r.object(declared, "assistance", "provider", "model", "config") {
		answer.Assistance = &ev.Assistance{Provider: r.text(declared, "provider"), Model: r.text(declared, "model"), ConfigJson: jsonOf(declared, "config")}
	}
	return answer
}

// reply runs the next seat of a hosted node, as soon as its back-off allows.
func (r *run) reply(step *jsondoc.Value) error {
	nodeID, _ := r.seat(step, "reply")
	invalid := r.flag(step, "invalid")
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

func (r *run) decline(step *jsondoc.Value) error {
	nodeID, person := r.seat(step, "decline")
	return r.do(aggregate.Decline{AssignmentID: r.process.Latest(nodeID, person).GetId(), UserID: person, Reason: r.text(step, "reason")})
}

func (r *run) retryStep(step *jsondoc.Value) error {
	plan := r.process.Plan
	if under := step.Get("under"); under != nil {
		document := r.protocol(under)
		if document == nil {
			return nil
		}
		plan = aggregate.NewPlan(plan.ID, document)
	}
	request := &v1.RetryProcessRequest{
		ConflictedUserIds: r.texts(step, "conflicted"), DropUserIds: r.texts(step, "drop_answers"), DropNodeIds: r.texts(step, "drop_nodes"),
		Fresh: r.flag(step, "fresh"),
	}
	if !step.Get("retry").Is(jsondoc.Null) {
		request.Reason = r.text(step, "retry")
	}
	return r.retry(plan, aggregate.NewRetry("organizer", plan.ID, request))
}

func (r *run) pause(step *jsondoc.Value) error {
	if duration, err := time.ParseDuration(step.Get("wait").Text); err == nil && duration >= 0 {
		return r.wait(duration)
	}
	r.add(step, "wait takes a duration in h, m or s, such as 90m or 72h")
	return nil
}

func (r *run) belong(step *jsondoc.Value, key string) error {
	joined := membership{r.text(step, key), r.text(step, "as")}
	if key == "leave" && !r.belongs[joined] {
		r.add(step, "%s cannot leave %s, not being in it", jsondoc.Quote(joined.person), jsondoc.Quote(joined.group))
	}
	r.belongs[joined] = key == "join"
	return nil
}
