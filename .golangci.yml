version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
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
    # Imports point down the list of rooms in docs/architecture.md. Each rule
    # names one room, and the rooms that may import it.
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
        hosted:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,hosted}/**"]
          deny: [{pkg: github.com/assize/assize/internal/hosted, desc: imports point down}]
        feed:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,feed}/**"]
          deny: [{pkg: github.com/assize/assize/internal/feed, desc: imports point down}]
        command:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,hosted,feed,command}/**"]
          deny: [{pkg: github.com/assize/assize/internal/command, desc: imports point down}]
        query:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,hosted,feed,command,query}/**"]
          deny: [{pkg: github.com/assize/assize/internal/query, desc: imports point down}]
        backup:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,query,backup}/**"]
          deny: [{pkg: github.com/assize/assize/internal/backup, desc: imports point down}]
        identity:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,hosted,feed,command,query,backup,identity}/**"]
          deny: [{pkg: github.com/assize/assize/internal/identity, desc: imports point down}]
        material:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,hosted,feed,command,query,material}/**"]
          deny: [{pkg: github.com/assize/assize/internal/material, desc: imports point down}]
        projection:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,hosted,feed,command,query,identity,material,projection}/**"]
          deny: [{pkg: github.com/assize/assize/internal/projection, desc: imports point down}]
        gate:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,hosted,feed,command,query,gate}/**"]
          deny: [{pkg: github.com/assize/assize/internal/gate, desc: imports point down}]
        metrics:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,hosted,feed,command,query,gate,metrics}/**"]
          deny: [{pkg: github.com/assize/assize/internal/metrics, desc: imports point down}]
        prometheus:
          files: ["**/internal/**", "!$test", "!**/internal/metrics/**"]
          deny: [{pkg: github.com/prometheus, desc: only metrics knows Prometheus}]
        store:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,hosted,feed,command,query,backup,identity,material,projection,store}/**"]
          deny: [{pkg: github.com/assize/assize/internal/store, desc: imports point down}]
        audit:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,hosted,feed,command,query,identity,material,projection,store,audit}/**"]
          deny: [{pkg: github.com/assize/assize/internal/audit, desc: imports point down}]
        scenario:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,api,web,mcp,hosted,feed,command,query,identity,material,projection,store,scenario}/**"]
          deny: [{pkg: github.com/assize/assize/internal/scenario, desc: imports point down}]
        aggregate:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,gate,api,web,mcp,hosted,feed,command,query,identity,material,projection,store,audit,scenario,aggregate}/**"]
          deny: [{pkg: github.com/assize/assize/internal/aggregate, desc: imports point down}]
        protocol:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,gate,api,web,mcp,hosted,feed,command,query,identity,material,projection,store,audit,scenario,aggregate,protocol}/**"]
          deny: [{pkg: github.com/assize/assize/internal/protocol, desc: imports point down}]
        nats:
          files: ["**/internal/**", "!$test", "!**/internal/store/**"]
          deny: [{pkg: github.com/nats-io, desc: only store knows NATS}]
        pure:
          files: ["**/internal/{audit,scenario,aggregate,protocol,events}/**", "!$test"]
          deny:
            - {pkg: net/http, desc: the core is pure}
            - {pkg: database/sql, desc: the core is pure}
            - {pkg: os, desc: the core is pure}
            - {pkg: crypto/rand, desc: randomness is an argument}
            - {pkg: math/rand, desc: randomness is an argument}
            - {pkg: connectrpc.com, desc: the core is pure}
    forbidigo:
      forbid: [{pattern: '^time\.(Now|Since|Until|Sleep|After|Tick)$', msg: time is an argument}]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path-except: "^internal/(audit|scenario|aggregate|protocol|events)/"}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
