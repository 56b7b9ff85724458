name: a hosted panel splits after invalid replies, and a person decides
protocol: ../protocols/hosted.yaml
steps:
  - {claim: panel, as: ana, refused: not_eligible}
  - {reply: panel, response: {verdict: maybe}, rationale_md: Unsure., invalid: true}
  - {reply: panel, response: {verdict: pass}, invalid: true}
  - {reply: panel, response: {verdict: pass}, rationale_md: Sound., confidence: 2, invalid: true}
  - {reply: panel, response: {verdict: pass}, rationale_md: Sound., confidence: 0, citations: [{uri: "https://example.org"}]}
  - {expect: {nodes: {panel: open}}}
  - {reply: panel, response: {verdict: fail}, rationale_md: Unsound.}
  - {reply: panel, response: {verdict: fail}, rationale_md: Unsound., refused: node_not_open}
  - {reply: expert, response: {verdict: fail}, rationale_md: Unsound., refused: not_eligible}
  - {claim: expert, as: ana}
  - {respond: expert, as: ana, response: {verdict: pass}, rationale_md: Sound.}
expect: {status: completed, outcome: accept, nodes: {agreed: unresolved}}
