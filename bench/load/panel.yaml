version: tfp.review/v0.1
purpose: acceptance
title: Two of three
subject_kind: submission
nodes:
  - id: panel
    type: review
    reviewers: {kind: human, count: 3, independent: true, eligibility: {rule: campaign_reviewers}}
    visibility: {prior_nodes: [], stage_evidence: false, hidden: [submitter_identity]}
    rubric:
      instructions_md: Does the record match its source?
      response_schema:
        type: object
        required: [verdict]
        properties:
          verdict: {enum: [pass, fail, uncertain]}
      rationale: required
      citations: {min_items: 1}
      confidence: required
  - id: decision
    type: reduce
    inputs: [panel]
    op: k_of_n
    config:
      field: verdict
      accept: {predicate: {op: eq, value: pass}, k: 2}
      reject: {predicate: {op: eq, value: fail}, k: 2}
output: decision
policy: {assignment_timeout_hours: 72, claim_hold_minutes: 120}
