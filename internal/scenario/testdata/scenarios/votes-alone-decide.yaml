name: votes alone decide
protocol: ../protocols/escalation.yaml
cases:
  - name: two passes accept
    votes: {panel: [pass, uncertain, pass]}
    expect: {outcome: accept, nodes: {expert: skipped}}
  - name: a split goes to the expert
    votes: {expert: fail, panel: [pass, fail, {verdict: uncertain}]}
    expect: {status: completed, outcome: reject}
  - name: two votes wait for the third
    votes: {panel: [pass, pass]}
    expect: {status: running, nodes: {panel: open}}
