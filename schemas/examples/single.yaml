# yaml-language-server: $schema=../review-protocol.schema.json
# The smallest protocol: one reviewer decides.
version: tfp.review/v0.1
purpose: acceptance
title: Do the instructions work?
subject_kind: submission
nodes:
  - id: tester
    type: review
    reviewers: {kind: human, count: 1, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [], stage_evidence: false, hidden: []}
    rubric:
      instructions_md: Follow the instructions on a clean machine. Did they work as written?
      response_schema:
        type: object
        required: [worked]
        properties:
          worked: {type: boolean}
      rationale: required
      citations: {min_items: 0}
      confidence: optional
  - id: decision
    type: reduce
    inputs: [tester]
    op: k_of_n
    config:
      field: worked
      accept: {predicate: {op: eq, value: true}, k: 1}
      reject: {predicate: {op: eq, value: false}, k: 1}
output: decision
policy: {assignment_timeout_hours: 48}
