name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    container: golang:1.26-bookworm # the servers are Debian's
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the adapters require an earlier commit of the root module
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE" && apt-get update && apt-get install -y bzip2
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: bash .ci/run
