"""Nightly runs of seven tasks, made up from records, and the repository of their commits."""

import json
import shutil

from benchmarks.made_up_run import make_run
from tests.report.html.pages import edited
from tests.sources.trees import commit

TASKS = 7


def make_nights(root, found, *, seconds=None):
    """`found` has, for each night, how many tasks the arm `head` finds. `base` never changes.

    `seconds` has the search times of the two. The newest commit was measured first.
    """
    make_run(root / "template", TASKS, ["base", "head"])
    commits = [commit(root / "source", {"night": b"%d" % it}) for it in range(len(found))]
    runs = [root / f"night-{it}" for it in range(len(found))]
    for night, run in enumerate(runs):
        run.mkdir()
        for name in ("run.json", "manifest.json", "summary.json"):
            shutil.copy(root / "template" / name, run)
        with edited(run / "run.json") as record:
            record["started_at"] = f"2026-01-{31 - night:02}T02:00:00+00:00"
            record["config_path"] = str(root / "bench.toml")
            record["config"] = {"builds": {"head": {"source": "source"}}}
            record["arms"]["head"]["build"]["commit"] = commits[night]
        with edited(run / "summary.json") as summary:
            for number, row in enumerate(summary["arms"]["head"]["retrieval"]["tasks"]):
                row["file_recall_at_10"] = float(number < found[night])
            for arm, took in zip(
                summary["arms"].values(), seconds[night] if seconds else (), strict=False
            ):
                arm["retrieval"]["search_latency"]["p50_seconds"] = took
    return runs, commits


def changes(project, *arguments):
    done = project.command("history", *arguments, "--json")
    assert done.code == 0, done.stderr
    return json.loads(done.stdout)["changes"]
