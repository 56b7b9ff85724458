version: tfp.review/v0.1
purpose: acceptance
title: Is the recipe fit to publish?
subject_kind: submission
nodes:
  - id: cooks
    type: review
    reviewers: {kind: human, count: 2, independent: true, eligibility: {rule: campaign_reviewers}}
    visibility: {prior_nodes: [], stage_evidence: false, hidden: [submitter_identity]}
    rubric:
      instructions_md: Cook it as written. Did it work?
      response_schema: {type: object, required: [worked], properties: {worked: {type: boolean}}}
      rationale: optional
      citations: {min_items: 0}
      confidence: optional
  - id: decision
    type: reduce
    inputs: [cooks]
    op: k_of_n
    config:
      field: worked
      accept: {predicate: {op: eq, value: true}, k: 2}
      reject: {predicate: {op: eq, value: false}, k: 1}
output: decision
policy: {assignment_timeout_hours: 48}
