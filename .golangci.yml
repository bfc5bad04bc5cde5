version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    # Each layer may import only the packages of this module that it lists.
    depguard:
      rules:
        lock:
          list-mode: lax
          files: ["**/pkg/lock/*.go", "!$test"]
          deny: [{pkg: github.com/rlock-dev/rlock, desc: &downwards imports run downwards only; see docs/architecture.md}]
          allow:
            - github.com/rlock-dev/rlock/internal/store
            - github.com/rlock-dev/rlock/internal/transport
            - github.com/rlock-dev/rlock/internal/protocol
            - github.com/rlock-dev/rlock/internal/fault
            - github.com/rlock-dev/rlock/internal/calendar
            - github.com/rlock-dev/rlock/internal/clock
            - github.com/rlock-dev/rlock/internal/duration
        store:
          list-mode: lax
          files: ["**/internal/store/*.go", "!$test"]
          deny: [{pkg: github.com/rlock-dev/rlock, desc: *downwards}]
          allow:
            - github.com/rlock-dev/rlock/internal/transport
            - github.com/rlock-dev/rlock/internal/protocol
            - github.com/rlock-dev/rlock/internal/fault
            - github.com/rlock-dev/rlock/internal/clock
        transport:
          list-mode: lax
          files: ["**/internal/transport/*.go", "!$test"]
          deny: [{pkg: github.com/rlock-dev/rlock, desc: *downwards}]
          allow:
            - github.com/rlock-dev/rlock/internal/protocol
            - github.com/rlock-dev/rlock/internal/fault
            - github.com/rlock-dev/rlock/internal/clock
        protocol:
          list-mode: lax
          files: ["**/internal/protocol/*.go", "**/internal/fault/*.go", "!$test"]
          deny: [{pkg: github.com/rlock-dev/rlock, desc: *downwards}]
          allow:
            - github.com/rlock-dev/rlock/internal/fault
        job:
          list-mode: lax
          files: ["**/internal/job/*.go", "!$test"]
          deny: [{pkg: github.com/rlock-dev/rlock, desc: *downwards}]
          allow:
            - github.com/rlock-dev/rlock/internal/clock
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
