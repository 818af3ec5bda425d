# Runs the README's install and the quick tests on real macOS and Windows. `.ci/run` has the full set, for Linux.
name: Platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  quick-tests:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: "3.13"
      - name: Install as a user does, and stop a runaway
        run: |
          uv tool install .
          "$(uv tool dir --bin)/burn" demo
      - name: Install the tests' tools
        run: |
          uv venv
          uv pip install --editable ".[dev]"
      - name: Run the quick tests
        env:
          PYTHONUTF8: "1" # The tests' own files are UTF-8.
        run: uv run --no-project pytest --quick --numprocesses auto
