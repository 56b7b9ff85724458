name: one late reviewer costs nobody else their answer
protocol: ../protocols/escalation.yaml
campaign_reviewers: [ana, ben, cy]
steps:
  - {claim: panel, as: ana}
  - {respond: panel, as: ana, response: {verdict: pass}}
  - {claim: panel, as: ben}
  - {respond: panel, as: ben, response: {verdict: pass}}
  - {retry: nothing would change, refused: invalid_request}
  - {leave: campaign, as: ben}
  - {wait: 72h}
  - {expect: {status: inconclusive}}
  - {retry: null}
  - {expect: {status: running, carried: [ana, ben], dropped: []}}
  - {claim: panel, as: ana, refused: already_completed}
  - {claim: panel, as: cy}
  - {respond: panel, as: cy, response: {verdict: fail}}
expect: {outcome: accept}
