name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    # Nothing is locked, so this finds a release of an SDK or framework that breaks llmtape.
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  ALL_EXAMPLES: "1" # of the property tests, as in `.ci/run all`

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  linux:
    name: ${{ matrix.steps }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        # Together these are the steps of `.ci/run all`.
        steps:
          - readme
          - lint packages benchmarks
          - oldest releases
          - compat children neighbours
          - clients grpc mcp
          - node browser
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          # The last one becomes python3.
          python-version: |
            3.10
            3.13
            3.14
            3.11
      - run: bash .ci/run ${{ matrix.steps }}

  core:
    name: core suite on ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-latest, python: "3.13" }
          - { os: windows-latest, python: "3.13" }
          - { os: ubuntu-latest, python: "3.11" }
          - { os: ubuntu-latest, python: "3.12" }
    env:
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install -e ".[dev]"
      - run: python -m pytest -q -n auto
