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

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 75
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
      - run: bash .ci/run
