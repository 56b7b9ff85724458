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
	scoreInstructions    = "Read the subject, and score it from 1 (clearly reject) to 10 (clearly accept). Give your reasons."
	minScore, maxScore   = 1, 10
	defaultAcceptScore   = 6
	defaultModel         = "claude-opus-5"
	defaultDeadlineHours = 72
	defaultHoldMinutes   = 120
)

// A draft is a document being written. Users' text goes in through %q or strconv.Quote alone:
// every escape of a Go string means the same in a double-quoted YAML string.
type draft struct {
	Options
	stages []stage
	text   strings.Builder
}

func (d *draft) linef(format string, args ...any) { fmt.Fprintf(&d.text, format+"\n", args...) }

func (d *draft) write(t Template) string {
	d.linef(`# yaml-language-server: $schema=review-protocol.schema.json
# For completion in an editor: engine schema > review-protocol.schema.json
#
# %s
version: tfp.review/v0.1
purpose: acceptance
title: %q
subject_kind: submission
nodes:`, t.Description, cmp.Or(d.Title, t.title))
	for i, s := range d.stages {
		d.review(s)
		switch last := i == len(d.stages)-1; {
		case s.scored:
			d.rubric("&rubric", d.instructions(scoreInstructions), "score", fmt.Sprintf("{type: integer, minimum: %d, maximum: %d}", minScore, maxScore))
		case i > 0 && last && d.Decisive:
			d.rubric("# the same questions, without uncertain", "*instructions", "verdict", "{enum: [pass, fail]}")
		case i > 0:
			d.linef("    rubric: *rubric # the same questions as above\n")
		case last && d.Decisive:
			d.rubric("&rubric", d.instructions(decisiveInstructions), "verdict", "{enum: [pass, fail]}")
		case d.Decisive:
			d.rubric("&rubric", "&instructions "+d.instructions(decisiveInstructions), "verdict", "{enum: [pass, fail, uncertain]}")
		default:
			d.rubric("&rubric", d.instructions(defaultInstructions), "verdict", "{enum: [pass, fail, uncertain]}")
		}
		if s.scored {
			d.mean(s)
		} else if s.reducer != "" {
			d.kOfN(s, fmt.Sprintf("Counts the votes of %s once all are in. If neither side has its k, it is unresolved.", s.id))
		}
	}
	output := t.finish(d)
	deadline := *cmp.Or(d.DeadlineHours, new(defaultDeadlineHours))
	hold := *cmp.Or(d.HoldMinutes, new(min(defaultHoldMinutes, deadline*60/2)))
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

func (d *draft) review(s stage) {
	hidden := "[] # any of submitter_identity, submitter_organization, attempt_notes and prior_scores"
	if d.Blind {
		hidden = "[submitter_identity, submitter_organization, attempt_notes] # a name inside a file is not hidden"
	}
	kind, who := "human", "eligibility: "+s.eligibility
	if s.hosted {
		kind, who = "agent", fmt.Sprintf("allowed: [{provider: anthropic, model: %q, config: {}}] # it needs ANTHROPIC_API_KEY where the engine runs", cmp.Or(d.Model, defaultModel))
	}
	d.node(s.id, "review", s.comment, s)
	d.linef(`    title: %s
    reviewers:
      kind: %s
      count: %d
      independent: true
      %s
    visibility:
      prior_nodes: [%s] # whose reports these reviewers read
      stage_evidence: false
      hidden: %s`, s.title, kind, s.seats, who, strings.Join(s.reads, ", "), hidden)
}

// instructions returns the author's instructions, or else these, as YAML.
func (d *draft) instructions(standard string) string {
	if d.OptionalRationale {
		standard = strings.TrimSuffix(standard, " Give your reasons.")
	}
	return strconv.Quote(cmp.Or(d.Instructions, standard))
}

// rubric takes each of its arguments as YAML.
func (d *draft) rubric(head, instructions, field, schema string) {
	rationale := "required"
	if d.OptionalRationale {
		rationale = "optional"
	}
	d.linef(`    rubric: %s
      instructions_md: %s
      response_schema: # JSON Schema: add a property for each further question
        type: object
        additionalProperties: false
        required: [%[3]s]
        properties:
          %[3]s: %[4]s
      rationale: %[5]s
      citations: {min_items: 0}
      confidence: optional
`, head, instructions, field, schema, rationale)
}

// mean writes the threshold of a scored stage. Unless it is decisive, a mean just below accept is unresolved.
func (d *draft) mean(s stage) {
	reject := max(s.accept-1, minScore+1)
	if d.Decisive {
		reject = s.accept
	}
	d.node(s.reducer, "reduce", "Takes the mean once all scores are in. Between the two bounds it is unresolved.", s)
	d.linef("    inputs: [%s]\n    op: threshold\n    config: {field: score, aggregate: mean, accept_gte: %d, reject_lt: %d}\n", s.id, s.accept, cmp.Or(s.reject, reject))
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
