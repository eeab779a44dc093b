name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1" # advisories arrive without a commit

permissions:
  contents: read

jobs:
  checks:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # scripts/api and scripts/pin need earlier commits
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.8
          cache-dependency-path: |
            **/go.sum
            .ci/newest.sum
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-version: 2.9.0-0
          init-shell: none
      - run: .ci/run

  vulnerabilities:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26" # the latest patch, since the standard library is scanned too
          check-latest: true
      - run: go install golang.org/x/vuln/cmd/govulncheck@v1.10.0
      - name: The newest dependencies
        run: scripts/newest govulncheck ./...
      - name: The command and settlevet
        if: ${{ !cancelled() }}
        run: govulncheck -C cmd/gcpsettle ./... && govulncheck -C settlevet ./...
      # These are old on purpose, so a finding is for a maintainer to judge.
      - name: The oldest dependencies
        if: ${{ !cancelled() }}
        continue-on-error: true
        run: govulncheck ./...
