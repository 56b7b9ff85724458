# yaml-language-server: $schema=../review-protocol.schema.json
# Four blind scores. A median of 4 or more accepts, and one below 3 rejects.
version: tfp.review/v0.1
purpose: ranking
title: Should this proposal be funded?
subject_kind: campaign_proposal
nodes:
  - id: jury
    type: review
    reviewers: {kind: human, count: 4, independent: true, eligibility: {rule: campaign_reviewers}}
    visibility:
      prior_nodes: []
      stage_evidence: false
      hidden: [submitter_identity, submitter_organization, prior_scores]
    conflicts: {exclude_submitter: true, exclude_submitter_organization: true}
    rubric:
      instructions_md: Score the proposal from 1 (do not fund) to 5 (fund first), and name its main risk.
      response_schema:
        type: object
        additionalProperties: false
        required: [score, main_risk]
        properties:
          score: {type: integer, minimum: 1, maximum: 5}
          main_risk: {type: string, minLength: 1, maxLength: 2000}
      rationale: required
      citations: {min_items: 0}
      confidence: required
  - id: decision
    type: reduce
    inputs: [jury]
    op: threshold
    config: {field: score, aggregate: median, accept_gte: 4, reject_lt: 3}
output: decision
policy: {assignment_timeout_hours: 336, claim_hold_minutes: 480}
