//go:build linux

package faulttest

import (
	"maps"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	ev "github.com/assize/assize/gen/assize/events/v1"
)

// What the engine does by itself is taken from the log, and may come at any moment after it fell due.
const (
	lapse  verb = "lapse"
	expire verb = "expire"
)

type holding struct {
	user string
	// refusal is what a response would now get: nothing while the seat is held.
	refusal  string
	response string
}

// panelState is the whole specification of one process, written apart from the aggregate.
type panelState struct {
	ended       bool
	assignments map[string]holding
}

func (s panelState) with(id string, h holding) panelState {
	next := panelState{s.ended, map[string]holding{}}
	maps.Copy(next.assignments, s.assignments)
	next.assignments[id] = h
	return next
}

func (s panelState) claim(c call) (string, panelState) {
	if s.ended {
		return "process_finished", s
	}
	taken := 0
	for id, h := range s.assignments {
		switch {
		case h.refusal == "claim_lapsed":
		case h.user != c.user:
			taken++
		case h.response != "":
			return "already_completed", s
		case id == c.assignment:
			return ok, s
		default:
			return "a second seat", s
		}
	}
	if taken >= seats {
		return "no_open_seat", s
	}
	if _, used := s.assignments[c.assignment]; used || c.assignment == "" {
		return "a new seat", s
	}
	return ok, s.with(c.assignment, holding{user: c.user})
}

func (s panelState) respond(c call) (string, panelState) {
	switch h, held := s.assignments[c.assignment]; {
	case !held:
		return "no_claim", s
	case h.response == c.response:
		return ok, s
	case h.refusal != "":
		return h.refusal, s
	case s.ended:
		return "process_finished", s
	}
	next, answers := s.with(c.assignment, holding{c.user, "already_completed", c.response}), 0
	for _, h := range next.assignments {
		if h.response != "" {
			answers++
		}
	}
	next.ended = answers == seats
	return ok, next
}

func (s panelState) step(c call) (string, panelState) {
	switch h, held := s.assignments[c.assignment]; {
	case c.verb == claim:
		return s.claim(c)
	case c.verb == respond:
		return s.respond(c)
	case c.verb == lapse && held && h.refusal == "" && !s.ended:
		return ok, s.with(c.assignment, holding{user: h.user, refusal: "claim_lapsed"})
	case c.verb == expire && !s.ended:
		return ok, panelState{true, s.assignments}
	}
	return "impossible", s
}

var panelModel = porcupine.Model{
	Init: func() any { return panelState{} },
	Step: func(state, input, _ any) (bool, any) {
		c := input.(call)
		result, next := state.(panelState).step(c)
		return result == c.result, next
	},
	Equal: func(a, b any) bool {
		return a.(panelState).ended == b.(panelState).ended && maps.Equal(a.(panelState).assignments, b.(panelState).assignments)
	},
}

// operations returns what one process must be able to have done in some order.
// A call with an unknown outcome counts if the log has its effect, and may take
// that effect at any later time, as it does when a paused engine wakes up.
func operations(calls []call, commits []*ev.Commit, clock fastClock) (all []porcupine.Operation) {
	end := time.Now()
	add := func(c call) {
		all = append(all, porcupine.Operation{Input: c, Call: c.began.UnixNano(), Return: c.ended.UnixNano()})
	}
	// A claim's client does not know its assignment until it is acknowledged.
	firstUnknown := map[call]time.Time{}
	for _, c := range calls {
		key := call{verb: c.verb, user: c.user, assignment: c.assignment, response: c.response}
		if c.result == unknown && firstUnknown[key].IsZero() {
			firstUnknown[key] = c.began
		} else if c.result != unknown && c.verb != start {
			add(c)
		}
	}
	for _, commit := range commits {
		for _, event := range commit.Events {
			c := call{user: commit.Actor.GetUserId()}
			switch kind := event.Kind.(type) {
			case *ev.Event_SeatClaimed:
				c.verb = claim
				c.began, c.assignment = firstUnknown[c], kind.SeatClaimed.AssignmentId
			case *ev.Event_ResponseSubmitted:
				c.verb, c.assignment, c.response = respond, kind.ResponseSubmitted.AssignmentId, kind.ResponseSubmitted.Answer.ResponseJson
				c.began = firstUnknown[c]
			case *ev.Event_ClaimLapsed:
				c.verb, c.assignment, c.began = lapse, kind.ClaimLapsed.AssignmentId, clock.real(kind.ClaimLapsed.DueAt.AsTime())
			case *ev.Event_DeadlineReached:
				c.verb, c.began = expire, clock.real(kind.DeadlineReached.DueAt.AsTime())
			}
			// An unknown call that began after the commit was decided cannot have made it.
			if !c.began.IsZero() && !c.began.After(clock.real(commit.Time.AsTime())) {
				c.result, c.ended = ok, end
				add(c)
			}
		}
	}
	return all
}

func checkLinearizable(t *testing.T, log processLog, history []call, clock fastClock) {
	byProcess, checked := map[string][]call{}, 0
	for _, c := range history {
		byProcess[c.process] = append(byProcess[c.process], c)
	}
	for id, calls := range byProcess {
		all := operations(calls, log[id], clock)
		checked += len(all)
		if verdict := porcupine.CheckOperationsTimeout(panelModel, all, patience); verdict != porcupine.Ok {
			t.Errorf("the history of %s is not linearizable (%s):", id, verdict)
			for _, operation := range all {
				c := operation.Input.(call)
				t.Logf("  %s to %s %s %s %s: %s", c.began.Format(time.StampMilli), c.ended.Format(time.StampMilli), c.user, c.verb, c.assignment, c.result)
			}
		}
	}
	t.Logf("porcupine checked %d operations", checked)
}

func TestTheModelRefusesWrongHistories(t *testing.T) {
	claims := func(user, result string) call {
		return call{verb: claim, user: user, assignment: user + "1", result: result}
	}
	answers := func(user, response, result string) call {
		return call{verb: respond, user: user, assignment: user + "1", response: response, result: result}
	}
	lapses := call{verb: lapse, assignment: "ana1", result: ok}
	for name, c := range map[string]struct {
		then []call
		want bool
	}{
		"a full panel":             {[]call{claims("cy", ok), claims("di", "no_open_seat")}, true},
		"a seat freed by a lapse":  {[]call{claims("cy", ok), lapses, claims("di", ok), answers("ana", "1", "claim_lapsed")}, true},
		"a fourth seat":            {[]call{claims("cy", ok), claims("di", ok)}, false},
		"a free seat refused":      {[]call{claims("cy", "no_open_seat")}, false},
		"a lost claim":             {[]call{answers("ana", "1", "no_claim")}, false},
		"a lost response":          {[]call{answers("ana", "1", ok), answers("ana", "2", ok)}, false},
		"a response after a lapse": {[]call{lapses, answers("ana", "1", ok)}, false},
		"two lapses":               {[]call{lapses, lapses}, false},
	} {
		calls := append([]call{claims("ana", ok), claims("ben", ok)}, c.then...)
		for i := range calls {
			calls[i].began, calls[i].ended = time.Unix(int64(i), 0), time.Unix(int64(i), 1)
		}
		if got := porcupine.CheckOperations(panelModel, operations(calls, nil, fastClock{})); got != c.want {
			t.Errorf("%s: linearizable is %v", name, got)
		}
	}
}
