name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # Debian 12 and the oldest Rust that the crates support.
    container: rust:1.95-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          # `make test-releases` takes earlier releases from the history.
          fetch-depth: 0
      # In a container, the checkout belongs to another user.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/cache@v5
        with:
          path: ~/.cache/libtensor-dev
          key: libtensor-dev-${{ hashFiles('scripts/*.txt') }}
      - run: rustup component add clippy rustfmt
      - run: .ci/run
