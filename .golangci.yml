version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - forbidigo
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usetesting
  settings:
    misspell:
      ignore-rules: [cancelled]
    staticcheck:
      dot-import-whitelist: [github.com/assize/assize/internal/server/servertest]
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments: [{allowed-packages: [github.com/assize/assize/internal/server/servertest]}]
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    # Imports point down the list of packages in docs/architecture.md. Each rule
    # names one package, and the packages that may import it.
    depguard:
      rules:
        cli:
          files: ["**/internal/**", "!$test", "!**/internal/cli/**"]
          deny: [{pkg: github.com/assize/assize/internal/cli, desc: imports point down}]
        server:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server}/**"]
          deny: [{pkg: github.com/assize/assize/internal/server, desc: imports point down}]
        api:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api}/**"]
          deny: [{pkg: github.com/assize/assize/internal/api, desc: imports point down}]
        web:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,web}/**"]
          deny: [{pkg: github.com/assize/assize/internal/web, desc: imports point down}]
        mcp:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,mcp}/**"]
          deny: [{pkg: github.com/assize/assize/internal/mcp, desc: imports point down}]
        gate:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate}/**"]
          deny: [{pkg: github.com/assize/assize/internal/gate, desc: imports point down}]
        mail:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mail}/**"]
          deny: [{pkg: github.com/assize/assize/internal/mail, desc: imports point down}]
        hosted:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate,mail,hosted}/**"]
          deny: [{pkg: github.com/assize/assize/internal/hosted, desc: imports point down}]
        feed:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate,feed}/**"]
          deny: [{pkg: github.com/assize/assize/internal/feed, desc: imports point down}]
        command:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate,mail,hosted,feed,command}/**"]
          deny: [{pkg: github.com/assize/assize/internal/command, desc: imports point down}]
        query:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,mail,query}/**"]
          deny: [{pkg: github.com/assize/assize/internal/query, desc: imports point down}]
        report:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,mail,report}/**"]
          deny: [{pkg: github.com/assize/assize/internal/report, desc: imports point down}]
        backup:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,backup}/**"]
          deny: [{pkg: github.com/assize/assize/internal/backup, desc: imports point down}]
        identity:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate,mail,hosted,feed,command,query,report,backup,identity}/**"]
          deny: [{pkg: github.com/assize/assize/internal/identity, desc: imports point down}]
        signing:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate,mail,hosted,feed,command,query,report,backup,signing}/**"]
          deny: [{pkg: github.com/assize/assize/internal/signing, desc: imports point down}]
        material:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate,mail,hosted,feed,command,query,report,backup,identity,signing,material}/**"]
          deny: [{pkg: github.com/assize/assize/internal/material, desc: imports point down}]
        projection:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate,mail,hosted,feed,command,query,report,backup,identity,signing,material,projection}/**"]
          deny: [{pkg: github.com/assize/assize/internal/projection, desc: imports point down}]
        repository:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate,mail,hosted,feed,command,query,report,backup,identity,signing,material,projection,repository}/**"]
          deny: [{pkg: github.com/assize/assize/internal/repository, desc: imports point down}]
        store:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate,mail,hosted,feed,command,query,report,backup,identity,signing,material,projection,repository,store}/**"]
          deny: [{pkg: github.com/assize/assize/internal/store, desc: imports point down}]
        audit:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate,mail,hosted,feed,command,query,report,backup,identity,signing,material,projection,repository,store,audit}/**"]
          deny: [{pkg: github.com/assize/assize/internal/audit, desc: imports point down}]
        scenario:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate,mail,hosted,feed,command,query,report,backup,identity,signing,material,projection,repository,store,scenario}/**"]
          deny: [{pkg: github.com/assize/assize/internal/scenario, desc: imports point down}]
        access:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate,mail,hosted,feed,command,query,report,backup,identity,signing,material,projection,repository,store,audit,scenario,access}/**"]
          deny: [{pkg: github.com/assize/assize/internal/access, desc: imports point down}]
        aggregate:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate,mail,hosted,feed,command,query,report,backup,identity,signing,material,projection,repository,store,audit,scenario,access,paging,aggregate}/**"]
          deny: [{pkg: github.com/assize/assize/internal/aggregate, desc: imports point down}]
        protocol:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,gate,mail,hosted,feed,command,query,report,backup,identity,signing,material,projection,repository,store,audit,scenario,access,aggregate,protocol}/**"]
          deny: [{pkg: github.com/assize/assize/internal/protocol, desc: imports point down}]
        http:
          files: ["**/internal/{command,query,report,repository,projection}/**", "!$test"]
          deny: [{pkg: net/http, desc: use cases do not know HTTP}, {pkg: connectrpc.com, desc: use cases do not know HTTP}]
        prometheus:
          files: ["**/internal/**", "!$test", "!**/internal/metrics/**"]
          deny: [{pkg: github.com/prometheus, desc: only metrics knows Prometheus}]
        nats:
          files: ["**/internal/**", "!$test", "!**/internal/store/**"]
          deny: [{pkg: github.com/nats-io, desc: only store knows NATS}]
        decisions:
          files: ["**/internal/aggregate/**", "!$test"]
          deny:
            - {pkg: net/url, desc: what it accepts changes with the Go release}
            - {pkg: mime, desc: what it accepts changes with the Go release}
        pure:
          files: ["**/internal/{audit,scenario,access,aggregate,protocol,events}/**", "!$test"]
          deny:
            - {pkg: net/http, desc: the core is pure}
            - {pkg: database/sql, desc: the core is pure}
            - {pkg: os, desc: the core is pure}
            - {pkg: crypto/rand, desc: randomness is an argument}
            - {pkg: math/rand, desc: randomness is an argument}
            - {pkg: connectrpc.com, desc: the core is pure}
    # A switch over events names every kind, with or without a default.
    exhaustive:
      check: [switch]
    forbidigo:
      forbid:
        - {pattern: '^time\.(Now|Since|Until|Sleep|After|Tick)$', msg: time is an argument}
        - {pattern: '^ev\.Event_', msg: 'switch on events.OfProcess and its like, which the linter holds exhaustive'}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], text: time is an argument, path-except: "^internal/(audit|scenario|access|aggregate|protocol|events)/"}
      - {linters: [forbidigo], text: events.OfProcess, path: _test\.go$}
      - {linters: [exhaustive], text: 'switch of type ([^e]|e[^v]|ev[^e]|eventsv1\.)'} # any type but those of package events

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
