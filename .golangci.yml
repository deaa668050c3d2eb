version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - makezero
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        # The rules and formats do no I/O, and know nothing of what calls them.
        pure:
          files:
            - "**/jobs/*.go"
            - "**/internal/{audit,event,heal,rawjson,recovery,run,session,wire,workfolder}/*.go"
            - "!$test"
          deny:
            - pkg: os
            - pkg: net$
            - pkg: log
            - pkg: github.com/lastword-gateway/lastword/internal/workfolder/disk
            - pkg: github.com/lastword-gateway/lastword/internal/store/
            - pkg: github.com/lastword-gateway/lastword/gateway
            - pkg: github.com/lastword-gateway/lastword/client
            - pkg: github.com/lastword-gateway/lastword/internal/dispatch
            - pkg: github.com/lastword-gateway/lastword/internal/feed
            - pkg: github.com/lastword-gateway/lastword/internal/query
            - pkg: github.com/lastword-gateway/lastword/internal/writer
        # A store knows bytes and versions, and no rule.
        stores:
          files:
            - "**/internal/store/**.go"
            - "!$test"
          deny:
            - pkg: github.com/lastword-gateway/lastword/jobs
            - pkg: github.com/lastword-gateway/lastword/internal/event
            - pkg: github.com/lastword-gateway/lastword/internal/session$
        # A queue knows nothing of sessions.
        outbound:
          files:
            - "**/outbound/*.go"
            - "!$test"
          deny:
            - pkg: github.com/lastword-gateway/lastword/
        # Nothing that the gateway is made of calls back into it.
        services:
          files:
            - "**/auth/*.go"
            - "**/internal/{chat,dispatch,feed,pass,query,scheduler,watch,writer}/*.go"
            - "!$test"
          deny:
            - pkg: github.com/lastword-gateway/lastword/gateway
            - pkg: github.com/lastword-gateway/lastword/client
            - pkg: github.com/lastword-gateway/lastword/internal/wsconn
            - pkg: github.com/lastword-gateway/lastword/internal/store/
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    paths:
      - node_modules
    rules:
      - linters: [errcheck]
        text: CloseNow

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
