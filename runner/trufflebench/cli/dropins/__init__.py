"""Commands that stand in for trufflepig's evaluation scripts, flag for flag.

They parse with argparse, as those scripts do. `trial-tool` has its own module, to start quickly.
"""

SUMMARIES = {
    "run-retrieval": "Stands in for gpu_navigation.run_retrieval.",
    "replay": "Grade a version-2 trace, as gpu_navigation.replay does.",
    "trial-tool": "Run one command under a trial's budget.",
    "measure-latency": "Stands in for gpu_navigation.measure_latency.",
    "workspace-replay": "Stands in for workspace_replay.py.",
    "navigation-replay": "Stands in for navigation_replay.py.",
    "baseline-replay": "Stands in for the top-level replay.py.",
}
