# Copy this to .github/workflows/. It compares a pull request with the commit that it branched from.
# The runner needs Docker, trufflebench and the manifest's corpora.
name: Benchmark a pull request

# With this event the workflow, the config and the manifest all come from the base branch. The pull
# request is fetched and never checked out, so its code runs only in trufflebench's containers.
on:
  pull_request_target:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: benchmark-${{ github.event.number }}
  cancel-in-progress: true

jobs:
  compare:
    runs-on: self-hosted
    environment: benchmark # in a public repository, give it required reviewers
    steps:
      - uses: actions/checkout@v4
        with: { ref: main, fetch-depth: 0 }
      - name: Name the pull request's commit, and the one that it branched from
        env:
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          git fetch origin "$COMMIT"
          git branch --force bench-head "$COMMIT"
          git branch --force bench-base "$(git merge-base HEAD "$COMMIT")"
      - name: Run
        run: trufflebench run bench.toml --out "$RUNNER_TEMP/run"
      - name: Compare
        if: ${{ !cancelled() }}
        shell: bash # with pipefail, so that a failed gate fails the step
        run: >
          trufflebench compare "$RUNNER_TEMP/run" --baseline base --format markdown
          --fail-on-regression --metric file_recall_at_10 --metric label_coverage
          --metric first_seen_median_seconds --fail-on-task-loss
          | tee "$RUNNER_TEMP/comment.md" >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: benchmark
          path: |
            ${{ runner.temp }}/comment.md
            ${{ runner.temp }}/run/report.html

  # A job of its own, so that the token which can write is never on the machine that runs the code.
  comment:
    needs: compare
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v4
        with: { name: benchmark }
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --body-file comment.md --edit-last --create-if-none
