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
      - uses: actions/cache@v5
        with:
          path: ~/.cache/libtensor-dev
          key: libtensor-dev-${{ hashFiles('scripts/*.txt') }}
      - run: rustup component add clippy rustfmt
      - run: .ci/run
