version: tfp.review/v0.1
purpose: acceptance
title: Two models, then a person
subject_kind: submission
nodes:
  - id: panel
    type: review
    reviewers:
      kind: agent
      count: 2
      independent: true
      allowed:
        - {provider: anthropic, model: first, config: {}}
        - {provider: anthropic, model: second, config: {effort: low, max_tokens: 64000}}
    visibility: {prior_nodes: [], stage_evidence: false, hidden: [attempt_notes]}
    rubric: &rubric
      instructions_md: Judge it.
      response_schema:
        type: object
        required: [verdict]
        properties: {verdict: {enum: [pass, fail]}}
      rationale: required
      citations: {min_items: 0}
      confidence: optional
  - id: agreed
    type: reduce
    inputs: [panel]
    op: k_of_n
    config:
      field: verdict
      accept: {predicate: {op: eq, value: pass}, k: 2}
      reject: {predicate: {op: eq, value: fail}, k: 2}
  - id: expert
    type: review
    when: {node: agreed, outcome: unresolved}
    reviewers: {kind: human, count: 1, independent: true, eligibility: {rule: any_participant}}
    visibility: {prior_nodes: [panel], stage_evidence: false, hidden: []}
    rubric: *rubric
  - id: ruled
    type: reduce
    when: {node: agreed, outcome: unresolved}
    inputs: [expert]
    op: k_of_n
    config:
      field: verdict
      accept: {predicate: {op: eq, value: pass}, k: 1}
      reject: {predicate: {op: eq, value: fail}, k: 1}
  - {id: decision, type: reduce, inputs: [agreed, ruled], op: coalesce, config: {}}
output: decision
policy: {assignment_timeout_hours: 720}
