version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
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
        # The layers, from the bottom up. Each may import only the packages of this module that it lists.
        leaves:
          files: ["**/internal/{encoding,memory,panics,problem,sessionid,tracing,waits}/**.go", "!$test"]
          list-mode: lax
          deny:
            - &project {pkg: github.com/lastword-gateway/lastword/, desc: a layer imports only those below it; see docs/architecture.md}
          allow:
            - github.com/lastword-gateway/lastword/internal/encoding
            - github.com/lastword-gateway/lastword/internal/problem
        # A queue knows nothing of sessions.
        outbound:
          files: ["**/outbound/*.go", "!$test"]
          list-mode: lax
          deny: [*project]
        # The ledger is a library of its own.
        jobs:
          files: ["**/jobs/*.go", "!$test"]
          list-mode: lax
          deny: [*project]
          allow:
            - github.com/lastword-gateway/lastword/internal/encoding
        # It reaches the store through an interface of its own.
        auth:
          files: ["**/auth/*.go", "!$test"]
          list-mode: lax
          deny: [*project]
          allow:
            - github.com/lastword-gateway/lastword/internal/encoding
            - github.com/lastword-gateway/lastword/internal/panics
            - github.com/lastword-gateway/lastword/internal/problem
            - github.com/lastword-gateway/lastword/internal/sessionid
            - github.com/lastword-gateway/lastword/internal/waits
        # A store knows bytes and versions: no rule, and none of the API's errors.
        store:
          files: ["**/internal/store/**.go", "!$test"]
          list-mode: lax
          deny: [*project]
          allow:
            - github.com/lastword-gateway/lastword/internal/encoding
            - github.com/lastword-gateway/lastword/internal/waits
            - github.com/lastword-gateway/lastword/internal/store
        # Above the stores, only their contract may be imported.
        log:
          files: ["**/internal/log/**.go", "!$test"]
          list-mode: lax
          deny: [*project]
          allow:
            - github.com/lastword-gateway/lastword/internal/encoding
            - github.com/lastword-gateway/lastword/internal/panics
            - github.com/lastword-gateway/lastword/internal/problem
            - github.com/lastword-gateway/lastword/internal/sessionid
            - github.com/lastword-gateway/lastword/internal/log
            - github.com/lastword-gateway/lastword/internal/store$
            - github.com/lastword-gateway/lastword/jobs
        # The rules, and the writer that runs them.
        session:
          files: ["**/internal/session/**.go", "!$test"]
          list-mode: lax
          deny: [*project]
          allow:
            - github.com/lastword-gateway/lastword/internal/encoding
            - github.com/lastword-gateway/lastword/internal/panics
            - github.com/lastword-gateway/lastword/internal/problem
            - github.com/lastword-gateway/lastword/internal/sessionid
            - github.com/lastword-gateway/lastword/internal/tracing
            - github.com/lastword-gateway/lastword/internal/waits
            - github.com/lastword-gateway/lastword/internal/log
            - github.com/lastword-gateway/lastword/internal/session
            - github.com/lastword-gateway/lastword/internal/store$
            - github.com/lastword-gateway/lastword/jobs
        # Reading never writes, so it has no use for the writer.
        delivery:
          files: ["**/internal/delivery/**.go", "!$test"]
          list-mode: lax
          deny: [*project]
          allow:
            - github.com/lastword-gateway/lastword/internal/encoding
            - github.com/lastword-gateway/lastword/internal/memory
            - github.com/lastword-gateway/lastword/internal/panics
            - github.com/lastword-gateway/lastword/internal/problem
            - github.com/lastword-gateway/lastword/internal/sessionid
            - github.com/lastword-gateway/lastword/internal/waits
            - github.com/lastword-gateway/lastword/internal/delivery
            - github.com/lastword-gateway/lastword/internal/log
            - github.com/lastword-gateway/lastword/internal/session$
            - github.com/lastword-gateway/lastword/internal/session/conversation
            - github.com/lastword-gateway/lastword/internal/session/run
            - github.com/lastword-gateway/lastword/internal/session/workfolder
            - github.com/lastword-gateway/lastword/internal/store$
            - github.com/lastword-gateway/lastword/auth
            - github.com/lastword-gateway/lastword/jobs
            - github.com/lastword-gateway/lastword/outbound
        # Calls out.
        backend:
          files: ["**/internal/backend/**.go", "!$test"]
          list-mode: lax
          deny: [*project]
          allow:
            - github.com/lastword-gateway/lastword/internal/encoding
            - github.com/lastword-gateway/lastword/internal/memory
            - github.com/lastword-gateway/lastword/internal/panics
            - github.com/lastword-gateway/lastword/internal/problem
            - github.com/lastword-gateway/lastword/internal/sessionid
            - github.com/lastword-gateway/lastword/internal/tracing
            - github.com/lastword-gateway/lastword/internal/waits
            - github.com/lastword-gateway/lastword/internal/backend
            - github.com/lastword-gateway/lastword/internal/log
            - github.com/lastword-gateway/lastword/internal/session
            - github.com/lastword-gateway/lastword/internal/store$
        # A framework neither calls a backend nor serves HTTP.
        chat:
          files: ["**/internal/chat/**.go", "!$test"]
          list-mode: lax
          deny: [*project]
          allow:
            - github.com/lastword-gateway/lastword/internal/encoding
            - github.com/lastword-gateway/lastword/internal/memory
            - github.com/lastword-gateway/lastword/internal/panics
            - github.com/lastword-gateway/lastword/internal/problem
            - github.com/lastword-gateway/lastword/internal/sessionid
            - github.com/lastword-gateway/lastword/internal/chat
            - github.com/lastword-gateway/lastword/internal/delivery
            - github.com/lastword-gateway/lastword/internal/log
            - github.com/lastword-gateway/lastword/internal/session$
            - github.com/lastword-gateway/lastword/internal/session/chatrequest
            - github.com/lastword-gateway/lastword/internal/session/conversation
        # Export, import and move work on stored sessions, and run no rule.
        transfer:
          files: ["**/internal/transfer/*.go", "!$test"]
          list-mode: lax
          deny: [*project]
          allow:
            - github.com/lastword-gateway/lastword/internal/encoding
            - github.com/lastword-gateway/lastword/internal/memory
            - github.com/lastword-gateway/lastword/internal/panics
            - github.com/lastword-gateway/lastword/internal/problem
            - github.com/lastword-gateway/lastword/internal/sessionid
            - github.com/lastword-gateway/lastword/internal/delivery/query
            - github.com/lastword-gateway/lastword/internal/log
            - github.com/lastword-gateway/lastword/internal/session$
            - github.com/lastword-gateway/lastword/internal/session/conversation
            - github.com/lastword-gateway/lastword/internal/session/retention
            - github.com/lastword-gateway/lastword/internal/store$
            - github.com/lastword-gateway/lastword/auth
        # The API knows no framework and no store by name.
        api:
          files: ["**/internal/api/**.go", "!$test"]
          list-mode: lax
          deny: [*project]
          allow:
            - github.com/lastword-gateway/lastword/internal/encoding
            - github.com/lastword-gateway/lastword/internal/memory
            - github.com/lastword-gateway/lastword/internal/panics
            - github.com/lastword-gateway/lastword/internal/problem
            - github.com/lastword-gateway/lastword/internal/sessionid
            - github.com/lastword-gateway/lastword/internal/tracing
            - github.com/lastword-gateway/lastword/internal/waits
            - github.com/lastword-gateway/lastword/internal/api
            - github.com/lastword-gateway/lastword/internal/backend
            - github.com/lastword-gateway/lastword/internal/chat$
            - github.com/lastword-gateway/lastword/internal/delivery
            - github.com/lastword-gateway/lastword/internal/log
            - github.com/lastword-gateway/lastword/internal/session
            - github.com/lastword-gateway/lastword/internal/store$
            - github.com/lastword-gateway/lastword/internal/transfer
            - github.com/lastword-gateway/lastword/auth
            - github.com/lastword-gateway/lastword/outbound
        # It shares only the signature of a dispatch with the server.
        client:
          files: ["**/client/*.go", "!$test"]
          list-mode: lax
          deny: [*project]
          allow:
            - github.com/lastword-gateway/lastword/internal/encoding
            - github.com/lastword-gateway/lastword/internal/panics
            - github.com/lastword-gateway/lastword/internal/problem
            - github.com/lastword-gateway/lastword/internal/sessionid
            - github.com/lastword-gateway/lastword/internal/waits
            - github.com/lastword-gateway/lastword/internal/backend/webhook
        # `lastword run` reaches the gateway only over HTTP. It shares the records' types, not the writer.
        supervisor:
          files: ["**/internal/supervisor/**.go", "!$test"]
          list-mode: lax
          deny: [*project]
          allow:
            - github.com/lastword-gateway/lastword/internal/encoding
            - github.com/lastword-gateway/lastword/internal/panics
            - github.com/lastword-gateway/lastword/internal/problem
            - github.com/lastword-gateway/lastword/internal/sessionid
            - github.com/lastword-gateway/lastword/internal/waits
            - github.com/lastword-gateway/lastword/internal/log/event$
            - github.com/lastword-gateway/lastword/internal/session$
            - github.com/lastword-gateway/lastword/internal/session/procid
            - github.com/lastword-gateway/lastword/internal/session/recovery
            - github.com/lastword-gateway/lastword/internal/session/run
            - github.com/lastword-gateway/lastword/internal/session/workfolder
            - github.com/lastword-gateway/lastword/internal/supervisor
            - github.com/lastword-gateway/lastword/client
        # The wiring may import any part of the server, and takes stores and frameworks from their registries.
        gateway:
          files: ["**/gateway/*.go", "!$test"]
          deny:
            - pkg: github.com/lastword-gateway/lastword/internal/cli
            - pkg: github.com/lastword-gateway/lastword/internal/supervisor
            - pkg: github.com/lastword-gateway/lastword/internal/testkit
            - pkg: github.com/lastword-gateway/lastword/internal/store/boltstore
            - pkg: github.com/lastword-gateway/lastword/internal/store/pgstore
            - pkg: github.com/lastword-gateway/lastword/internal/store/redisstore
            - pkg: github.com/lastword-gateway/lastword/internal/chat/aisdk
            - pkg: github.com/lastword-gateway/lastword/internal/chat/agui
            - pkg: github.com/lastword-gateway/lastword/client
        # Nothing that is shipped uses the tests' helpers.
        cli:
          files: ["**/internal/cli/**.go", "**/cmd/**.go", "!$test"]
          deny:
            - pkg: github.com/lastword-gateway/lastword/internal/testkit
        # The session's core knows none of the packages that are built on it.
        core:
          files: ["**/internal/session/*.go", "!$test"]
          deny:
            - pkg: github.com/lastword-gateway/lastword/internal/session/chatrequest
            - pkg: github.com/lastword-gateway/lastword/internal/session/conversation
            - pkg: github.com/lastword-gateway/lastword/internal/session/procid
            - pkg: github.com/lastword-gateway/lastword/internal/session/recovery
            - pkg: github.com/lastword-gateway/lastword/internal/session/run
            - pkg: github.com/lastword-gateway/lastword/internal/session/workfolder
        # The rules and formats do no I/O.
        pure:
          files: ["**/jobs/*.go", "**/internal/session/**.go", "!**/internal/session/{retention,writer}/*.go", "**/internal/{encoding/rawjson,encoding/wire,log/event,supervisor/audit}/*.go", "!$test"]
          deny:
            - pkg: os
            - pkg: net$
            - pkg: log
            - pkg: syscall
            - pkg: golang.org/x/sys
            - pkg: github.com/lastword-gateway/lastword/internal/tracing
            - pkg: github.com/lastword-gateway/lastword/internal/session/writer
    forbidigo:
      forbid:
        - {pattern: ^synctest\.Test$, msg: "use fakeclock.Test, which is safe under the race detector"}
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
