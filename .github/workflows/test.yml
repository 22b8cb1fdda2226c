name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  unix:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # The test of a Go server for SFTP skips without it.
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes rclone
      - run: make test

  windows:
    runs-on: windows-latest
    timeout-minutes: 30
    steps:
      # Some samples' paths are longer than 260 characters.
      - run: git config --global core.longpaths true
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --editable ".[dev]"
      - run: python -m pytest tests/windows

  package:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install build twine
      # This builds the sdist, and the wheel from the sdist.
      - run: python -m build
      - run: python -m twine check --strict dist/*
      - run: make lint
