name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: .ci/run

  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    env:
      BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -e ".[test]"
      - name: Time the base commit and this one on the same runner
        run: |
          bench() {
            python -m pytest tests/test_benchmarks.py --benchmark-only --benchmark-storage="$RUNNER_TEMP/times" "$@"
          }
          if git cat-file -e "$BASE:tests/test_benchmarks.py" 2>/dev/null; then
            git worktree add --detach "$RUNNER_TEMP/base" "$BASE"
            (cd "$RUNNER_TEMP/base" && bench --benchmark-save=base)
            bench --benchmark-compare --benchmark-compare-fail=min:30%
          else
            bench
          fi
