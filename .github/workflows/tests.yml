# The demo and the suite on real hardware. docs/platforms.md says what has been run.
name: tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  suite:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
        include:
          - { os: ubuntu-latest, python: "3.15" }
          - { os: ubuntu-latest, python: "3.14t" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install -e ".[test]"
      - run: python examples/digits.py
      - run: python -m pytest -n auto --dist worksteal -q

  ci:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm # the emulators' scripts install Debian 12's packages, as root
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
