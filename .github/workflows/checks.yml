name: Checks

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

env:
  TORCH_BACKEND: cpu

jobs:
  checks:
    # Always a GitHub-hosted runner: this is the only workflow that a fork's pull request starts.
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # Not the models: they and their archive would not fit the runner's 14 GB of disk together.
      - uses: actions/cache@v5
        with:
          path: ~/.cache/bertprobe/data
          key: data-${{ hashFiles('src/bertprobe/data/sources.tsv') }}
          restore-keys: data-
      - run: .ci/run
