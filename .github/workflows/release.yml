name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      targets: ${{ steps.list.outputs.targets }}
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag is the version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - id: list
        # The empty target is the runner's own, x86-64 Linux.
        run: |
          targets=$(make package-targets)
          echo "targets=$(jq -cn --arg targets "$targets" '[""] + ($targets | split(" "))')" >> "$GITHUB_OUTPUT"

  package:
    name: ${{ matrix.target || 'x86_64-unknown-linux-gnu' }}
    needs: list
    runs-on: ubuntu-latest
    # As in CI. Debian 12's C library is also the newest that the packages may need.
    container: rust:1.95-bookworm
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON(needs.list.outputs.targets) }}
    steps:
      - uses: actions/checkout@v5
      - run: make package TARGET=${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: package-${{ strategy.job-index }}
          path: |
            build/*.tar.gz
            build/*.deb
          if-no-files-found: error

  publish:
    needs: package
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum libtensor* > SHA256SUMS
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          pages=$GITHUB_SERVER_URL/$GH_REPO/blob/$GITHUB_REF_NAME
          gh release create "$GITHUB_REF_NAME" --verify-tag --title "libtensor ${GITHUB_REF_NAME#v}" \
            --notes "See [what changed]($pages/CHANGELOG.md), and [which file to take]($pages/docs/install.md)." \
            libtensor* SHA256SUMS
