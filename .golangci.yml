version: "2"

run:
  tests: true
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - gocritic
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
