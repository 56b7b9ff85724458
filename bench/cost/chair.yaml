version: tfp.review/v0.1
purpose: acceptance
title: A chair reads 25 answers
subject_kind: submission
nodes:
  - id: panel
    type: review
    reviewers: {kind: human, count: 25, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [], stage_evidence: false, hidden: []}
    rubric:
      instructions_md: List the measurements.
      response_schema:
        type: object
        required: [numbers]
        properties:
          numbers: {type: array, items: {type: number}}
      rationale: required
      citations: {min_items: 0}
      confidence: optional
  - id: chair
    type: review
    reviewers: {kind: human, count: 1, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [panel], stage_evidence: false, hidden: []}
    rubric:
      instructions_md: Do the measurements agree?
      response_schema:
        type: object
        required: [verdict]
        properties:
          verdict: {enum: [pass, fail]}
      rationale: optional
      citations: {min_items: 0}
      confidence: optional
  - id: decision
    type: reduce
    inputs: [chair]
    op: k_of_n
    config:
      field: verdict
      accept: {predicate: {op: eq, value: pass}, k: 1}
      reject: {predicate: {op: eq, value: fail}, k: 1}
output: decision
policy: {assignment_timeout_hours: 72}
