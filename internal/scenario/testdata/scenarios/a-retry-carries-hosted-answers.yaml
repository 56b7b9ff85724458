name: the models are not asked again when only the person's answer is dropped
protocol: ../protocols/hosted.yaml
steps:
  - {reply: panel, response: {verdict: pass}, rationale_md: Sound.}
  - {reply: panel, response: {verdict: fail}, rationale_md: Unsound.}
  - {claim: expert, as: ana}
  - {respond: expert, as: ana, response: {verdict: pass}, rationale_md: Unsound.}
  - {retry: a wrong click, drop_answers: [ana]}
  - {expect: {carried: [model, model], dropped: [ana], nodes: {expert: open}}}
  - {retry: ask the models again, drop_nodes: [panel]}
  - {expect: {carried: [], dropped: [model, model], nodes: {panel: open}}}
  - {retry: people should decide, under: ../protocols/tiers.yaml, fresh: true}
expect: {status: running, nodes: {first: open}}
