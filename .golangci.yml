version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check]
  exclusions:
    rules:
      - path: _test\.go$
        linters: [errcheck]
        text: '(Close|Rollback)` is not checked'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
