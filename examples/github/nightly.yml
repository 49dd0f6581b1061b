# Copy this to .github/workflows/. It measures main each night, and keeps the runs' summaries on the
# branch bench-history. The runner needs Docker, trufflebench and the manifest's corpora.
name: Nightly benchmark

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: write

concurrency: nightly-benchmark

env:
  PINNED: v1.0.0 # a tag that never moves. Times are judged as a ratio to this build's.

jobs:
  measure:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
        with: { ref: main, fetch-depth: 0 }
      - name: Name tonight's commit, and the pinned one
        run: |
          git branch --force bench-head HEAD
          git branch --force bench-base "$PINNED"
      - name: Run
        run: trufflebench run bench.toml --out "$RUNNER_TEMP/run"
      - name: Keep the run
        if: ${{ !cancelled() }}
        run: |
          history="$RUNNER_TEMP/history"
          git worktree prune
          if git rev-parse --quiet --verify origin/bench-history; then
            git worktree add --detach "$history" origin/bench-history
          else
            git worktree add --detach "$history"
            git -C "$history" switch --orphan "bench-history-$GITHUB_RUN_ID"
          fi
          cd "$history"
          night="runs/$(date --utc +%F)-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"
          mkdir --parents "$night"
          cp "$RUNNER_TEMP"/run/{run,manifest,summary}.json "$night"
          git add runs
          git -c user.name=trufflebench -c user.email= commit --message "Add $night"
          git push origin HEAD:refs/heads/bench-history
      - name: Look for changes
        if: ${{ !cancelled() }}
        run: |
          cd "$RUNNER_TEMP/history"
          trufflebench history runs/* --allow-drift --report "$RUNNER_TEMP/history.html"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: history
          path: |
            ${{ runner.temp }}/history.html
            ${{ runner.temp }}/run/report.html
