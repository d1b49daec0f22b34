name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          cache: npm
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow the namespaces that the suites isolate themselves in
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          cache: npm
      # Here the tree suites run on both the native and the portable back end.
      - run: FULL_MATRIX=1 npm test
      - run: npm run test:darwin

  windows:
    runs-on: windows-2025
    timeout-minutes: 45
    defaults:
      run:
        # The scripts must work without a POSIX shell.
        shell: cmd
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          cache: npm
      - name: The tree suites, on real Jobs
        run: npm run test:windows
      - run: npm test
        if: ${{ !cancelled() }}
