name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # scripts/install-promtool needs Debian 12's packages, so the job does not run on Ubuntu itself.
    container:
      image: rust:1.95-bookworm
      # The tests kill processes and check that none is left, so orphans must be reaped.
      options: --init
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Install what scripts/test does not
        run: |
          apt-get -qq update
          apt-get -qq install --yes --no-install-recommends procps python3-venv
          rustup component add clippy rustfmt
      - run: scripts/test
