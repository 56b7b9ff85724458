package servertest

import (
	"fmt"
	"testing"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/schemas"
)

// Pass, Fail and Uncertain are the responses that PanelOf and Escalation ask for.
const (
	Pass      = `{"verdict":"pass"}`
	Fail      = `{"verdict":"fail"}`
	Uncertain = `{"verdict":"uncertain"}`
)

// Escalation returns the example protocol in which a campaign's reviewers fill
// the node "panel", and a split among them opens the node "expert".
func Escalation(tb testing.TB) string {
	tb.Helper()
	return string(Must(schemas.Examples.ReadFile("examples/escalation.yaml"))(tb))
}

// PanelOf returns a protocol with one review node, "panel", which is open to
// every reviewer. A majority of its seats decides.
func PanelOf(seats int) string {
	return fmt.Sprintf(`
version: tfp.review/v0.1
purpose: acceptance
title: A panel
subject_kind: submission
nodes:
  - id: panel
    type: review
    reviewers: {kind: human, count: %d, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [], stage_evidence: false, hidden: []}
    rubric:
      instructions_md: Judge it.
      response_schema:
        type: object
        required: [verdict]
        properties: {verdict: {enum: [pass, fail, uncertain]}, amount: {type: number}}
      rationale: optional
      citations: {min_items: 0}
      confidence: optional
  - id: decision
    type: reduce
    inputs: [panel]
    op: k_of_n
    config:
      field: verdict
      accept: {predicate: {op: eq, value: pass}, k: %[2]d}
      reject: {predicate: {op: eq, value: fail}, k: %[2]d}
output: decision
policy: {assignment_timeout_hours: 72}
`, seats, seats/2+1)
}

// BeginPanels starts a process with one seat for each number in [from, to). The
// subjects are named "s0", "s1" and so on.
func (e *Engine) BeginPanels(from, to int) {
	e.tb.Helper()
	protocolID := e.Publish(PanelOf(1))
	for i := from; i < to; i++ {
		e.Begin(protocolID, &v1.Subject{Id: fmt.Sprint("s", i)})
	}
}

// BeginAndAnswer starts a process and returns its id. The people give the
// responses on the node "panel", in order and a minute apart.
func (e *Engine) BeginAndAnswer(protocolID, subjectID string, people []*Client, responses ...string) string {
	e.tb.Helper()
	id := e.Begin(protocolID, &v1.Subject{Id: subjectID})
	for i, response := range responses {
		e.Clock.Advance(time.Minute)
		e.Review(people[i], id, "panel", response)
	}
	return id
}
