name: Weekly

on:
  schedule:
    - cron: "43 2 * * 4"
  workflow_dispatch:

permissions:
  contents: read

env:
  TORCH_BACKEND: cpu

jobs:
  newest-dependencies:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      CONSTRAINTS: ""
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13" # Colab's
      - run: make setup
      - run: .venv/bin/python -m pip list
      - run: make pytest

  links:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make check-links
