version: "2"
run:
  timeout: 10m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    errcheck:
      # A lock or lease that cannot be ended runs out.
      exclude-functions:
        - (github.com/kringle/kringle/kv.Lease).Revoke
        - (github.com/kringle/kringle/kv.Lock).Unlock
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
