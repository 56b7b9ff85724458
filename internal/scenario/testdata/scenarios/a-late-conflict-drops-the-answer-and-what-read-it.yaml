name: the expert read a report that no longer stands
protocol: ../protocols/escalation.yaml
campaign_reviewers: [ana, ben, cy, dee]
steps:
  - {claim: panel, as: ana}
  - {respond: panel, as: ana, response: {verdict: pass}}
  - {claim: panel, as: ben}
  - {respond: panel, as: ben, response: {verdict: fail}}
  - {claim: panel, as: cy}
  - {respond: panel, as: cy, response: {verdict: uncertain}}
  - {claim: expert, as: usr_0000expert}
  - {respond: expert, as: usr_0000expert, response: {verdict: pass}}
  - {retry: cy is a co-author, conflicted: [cy]}
  - {expect: {status: running, carried: [ana, ben], dropped: [cy]}}
  - {claim: panel, as: cy, refused: not_eligible}
  - {claim: panel, as: dee}
  - {respond: panel, as: dee, response: {verdict: uncertain}}
expect: {status: running, dropped: [cy, usr_0000expert], nodes: {expert: open}}
