package template

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

const (
	defaultInstructions  = "Read the subject. Answer pass if it should be accepted, fail if it should not, and uncertain if you cannot tell. Give your reasons."
	decisiveInstructions = "Read the subject. Answer pass if it should be accepted, and fail if it should not. Give your reasons."
	defaultDeadlineHours = 72
	defaultHoldMinutes   = 120
)

// A draft is a document being written. Users' text goes in through %q or strconv.Quote alone:
// every escape of a Go string means the same in a double-quoted YAML string.
type draft struct {
	stages []stage
	text   strings.Builder
}

func (d *draft) linef(format string, args ...any) { fmt.Fprintf(&d.text, format+"\n", args...) }

func (d *draft) write(t Template, o Options) string {
	d.linef(`# yaml-language-server: $schema=review-protocol.schema.json
# For completion in an editor: engine schema > review-protocol.schema.json
#
# %s
version: tfp.review/v0.1
purpose: acceptance
title: %q
subject_kind: submission
nodes:`, t.Description, cmp.Or(o.Title, t.title))
	for i, s := range d.stages {
		d.review(s, o.Blind)
		switch last := i == len(d.stages)-1; {
		case i > 0 && last && o.Decisive:
			d.rubric("# the same questions, without uncertain", "*instructions", "pass, fail")
		case i > 0:
			d.linef("    rubric: *rubric # the same questions as above\n")
		case last && o.Decisive:
			d.rubric("&rubric", strconv.Quote(cmp.Or(o.Instructions, decisiveInstructions)), "pass, fail")
		case o.Decisive:
			d.rubric("&rubric", "&instructions "+strconv.Quote(cmp.Or(o.Instructions, decisiveInstructions)), "pass, fail, uncertain")
		default:
			d.rubric("&rubric", strconv.Quote(cmp.Or(o.Instructions, defaultInstructions)), "pass, fail, uncertain")
		}
		if s.reducer != "" {
			d.kOfN(s, fmt.Sprintf("Counts the votes of %s once all are in. If neither side has its k, it is unresolved.", s.id))
		}
	}
	output := t.finish(d)
	deadline := *cmp.Or(o.DeadlineHours, new(defaultDeadlineHours))
	hold := *cmp.Or(o.HoldMinutes, new(min(defaultHoldMinutes, deadline*60/2)))
	d.linef(`output: %s
policy:
  assignment_timeout_hours: %d # for each review node; missing it ends the process inconclusive
  claim_hold_minutes: %d # how long a claim keeps its seat`, output, deadline, hold)
	return d.text.String()
}

func (d *draft) node(id, kind, comment string, s stage) {
	d.linef("  # %s\n  - id: %s\n    type: %s", comment, id, kind)
	if s.when != nil {
		d.linef("    when: {node: %s, outcome: %s}", s.when.Node, s.when.Outcome)
	}
}

func (d *draft) review(s stage, blind bool) {
	hidden := "[] # any of submitter_identity, submitter_organization, attempt_notes and prior_scores"
	if blind {
		hidden = "[submitter_identity, submitter_organization, attempt_notes] # a name inside a file is not hidden"
	}
	d.node(s.id, "review", s.comment, s)
	d.linef(`    title: %s
    reviewers:
      kind: human
      count: %d
      independent: true
      eligibility: %s
    visibility:
      prior_nodes: [%s] # whose reports these reviewers read
      stage_evidence: false
      hidden: %s`, s.title, s.seats, s.eligibility, strings.Join(s.reads, ", "), hidden)
}

// rubric takes each of its arguments as YAML.
func (d *draft) rubric(head, instructions, verdicts string) {
	d.linef(`    rubric: %s
      instructions_md: %s
      response_schema: # JSON Schema: add a property for each further question
        type: object
        additionalProperties: false
        required: [verdict]
        properties:
          verdict: {enum: [%s]}
      rationale: required
      citations: {min_items: 0}
      confidence: optional
`, head, instructions, verdicts)
}

func (d *draft) kOfN(s stage, comment string) {
	passes := "{op: eq, value: pass}"
	if s.lenient {
		passes = "{op: in, value: [pass, uncertain]}"
	}
	d.node(s.reducer, "reduce", comment, s)
	d.linef(`    inputs: [%s]
    op: k_of_n
    config:
      field: verdict
      accept: {predicate: %s, k: %d}
      reject: {predicate: {op: eq, value: fail}, k: %d}
`, s.id, passes, s.accept, s.reject)
}

func (d *draft) coalesce(comment string, inputs ...string) (id string) {
	d.node("decision", "reduce", comment, stage{})
	d.linef("    inputs: [%s]\n    op: coalesce\n    config: {}\n", strings.Join(inputs, ", "))
	return "decision"
}
