# yaml-language-server: $schema=../review-protocol.schema.json
# Three reviewers vote. Two alike decide; otherwise an expert reads their reports.
version: tfp.review/v0.1
purpose: acceptance
title: Is the summary faithful to its source?
subject_kind: submission

nodes:
  - id: panel
    type: review
    title: Panel of three
    reviewers:
      kind: human
      count: 3
      independent: true
      eligibility: {rule: campaign_reviewers}
    visibility:
      prior_nodes: []
      stage_evidence: false
      hidden: [submitter_identity]
    rubric:
      instructions_md: |
        Read the source, then the summary. Does the summary say what the source says?

        - **pass**: it adds nothing, and leaves out nothing that changes the meaning.
        - **fail**: it misstates, overstates or invents something. List each case as a finding.
        - **uncertain**: you cannot tell from the source.
      response_schema:
        type: object
        additionalProperties: false
        required: [verdict]
        properties:
          verdict:
            title: Verdict
            enum: [pass, fail, uncertain]
          findings:
            title: Findings
            type: array
            maxItems: 20
            items:
              type: object
              additionalProperties: false
              required: [statement, problem]
              properties:
                statement: {title: What the summary says, type: string, minLength: 1, maxLength: 1000}
                problem: {title: What is wrong with it, type: string, minLength: 1, maxLength: 1000}
      rationale: required
      citations: {min_items: 0}
      confidence: optional

  - id: panel_decision
    type: reduce
    title: Two of three
    inputs: [panel]
    op: k_of_n
    config:
      field: verdict
      accept: {predicate: {op: eq, value: pass}, k: 2}
      reject: {predicate: {op: eq, value: fail}, k: 2}

  - id: expert
    type: review
    title: Expert
    when: {node: panel_decision, outcome: unresolved}
    reviewers:
      kind: human
      count: 1
      independent: true
      eligibility: {rule: any_participant}
    visibility:
      prior_nodes: [panel]
      stage_evidence: false
      hidden: [submitter_identity]
    rubric:
      instructions_md: |
        No two panel members reached the same firm verdict. Check their findings
        against the source, and settle whether the summary is faithful.
      response_schema:
        type: object
        additionalProperties: false
        required: [verdict]
        properties:
          verdict:
            title: Verdict
            enum: [pass, fail]
      rationale: required
      citations: {min_items: 0}
      confidence: optional

  - id: expert_decision
    type: reduce
    title: The expert's verdict
    when: {node: panel_decision, outcome: unresolved}
    inputs: [expert]
    op: k_of_n
    config:
      field: verdict
      accept: {predicate: {op: eq, value: pass}, k: 1}
      reject: {predicate: {op: eq, value: fail}, k: 1}

  - id: final
    type: reduce
    title: The panel, or else the expert
    inputs: [panel_decision, expert_decision]
    op: coalesce
    config: {}

output: final
policy:
  assignment_timeout_hours: 72
  claim_hold_minutes: 120
