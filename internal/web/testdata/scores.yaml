version: tfp.review/v0.1
purpose: ranking
title: Grant proposals
subject_kind: submission
nodes:
  - id: panel
    type: review
    reviewers: {kind: human, count: 2, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [], stage_evidence: false, hidden: []}
    rubric:
      instructions_md: Score it.
      response_schema: {type: object, required: [score], properties: {score: {type: integer, minimum: 1, maximum: 10}}}
      rationale: optional
      citations: {min_items: 0}
      confidence: optional
  - id: merit
    type: reduce
    inputs: [panel]
    op: threshold
    config: {field: score, aggregate: mean, accept_gte: 6, reject_lt: 6}
output: merit
policy: {assignment_timeout_hours: 72}
