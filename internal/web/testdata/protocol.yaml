version: tfp.review/v0.1
purpose: acceptance
title: Is the summary faithful to its source?
subject_kind: submission
nodes:
  - id: panel
    type: review
    title: First reading
    reviewers: {kind: human, count: 1, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [], stage_evidence: false, hidden: [submitter_identity, attempt_notes]}
    rubric:
      instructions_md: Read the source, then the summary. **Fail** it if it misstates, overstates or invents anything, and list each case.
      response_schema:
        type: object
        required: [verdict, findings]
        properties:
          verdict: {enum: [pass, fail, uncertain]}
          findings: {type: array, items: {$ref: "#/$defs/finding"}}
          effort:
            type: object
            required: [hours]
            properties:
              hours: {title: Hours spent, type: number, minimum: 0, maximum: 40}
              recomputed: {title: Did you recompute the figures?, type: boolean}
        $defs:
          finding:
            title: Finding
            type: object
            required: [problem, severity]
            properties:
              problem: {title: What is wrong, type: string}
              severity: {type: integer, minimum: 1, maximum: 4}
      rationale: required
      citations: {min_items: 0}
      confidence: optional
  - id: first
    type: reduce
    inputs: [panel]
    op: k_of_n
    config: &verdict
      field: verdict
      accept: {predicate: {op: eq, value: pass}, k: 1}
      reject: {predicate: {op: eq, value: fail}, k: 1}
  - id: expert
    type: review
    when: {node: first, outcome: unresolved}
    reviewers: {kind: human, count: 1, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [panel, first], stage_evidence: false, hidden: []}
    rubric:
      instructions_md: Settle it.
      response_schema: {type: object, required: [verdict], properties: {verdict: {enum: [pass, fail]}}}
      rationale: required
      citations: {min_items: 0}
      confidence: optional
  - {id: second, type: reduce, when: {node: first, outcome: unresolved}, inputs: [expert], op: k_of_n, config: *verdict}
  - {id: final, type: reduce, inputs: [first, second], op: coalesce, config: {}}
output: final
policy: {assignment_timeout_hours: 72}
