version: "2"
run:
  build-tags: [real, bench, machines, pods]
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - misspell
    - nilnesserr
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    misspell:
      mode: restricted
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-same-issues: 0
