"""What the runner adds to a trial: its containers, index, checks and records."""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.many_tasks import write_project
from trufflebench.builds.debian_releases import DEFAULT_BASE
from trufflebench.builds.engine import connect
from trufflebench.builds.images import runtime_image
from trufflebench.record.events import Check
from trufflebench.record.journal import read_events
from trufflebench.record.seals import read_seals
from trufflebench.workloads.trials.events import SOLVER_ARMS
from trufflebench.workloads.trials.transcripts import read_transcripts

TASKS = max(3, int(os.environ.get("TRIAL_TASKS", "10")))
TARGET_SECONDS = 2

_COMMAND = ["sh", "-c", "run 'trufflepig search answer || cat README'; echo done"]


def measure() -> Iterator[str]:
    image = runtime_image(connect(), DEFAULT_BASE).id
    agents = {
        "an agent in the controller": 'kind = "scripted"',
        "an agent in a container": (
            f'kind = "command"\nimage = "{image}"\nnetwork = "none"\n'
            f"command = {json.dumps(_COMMAND)}"
        ),
    }
    for name, agent in agents.items():
        with tempfile.TemporaryDirectory() as scratch:
            added = _added_seconds(_run(Path(scratch), agent))
        for solver_arm in SOLVER_ARMS:
            seconds = median(own := added[solver_arm])
            yield (
                f"{name}, {solver_arm}: {seconds:.2f} s (median of {len(own)}, at most "
                f"{max(own):.2f}); target under {TARGET_SECONDS} s: "
                f"{'met' if seconds < TARGET_SECONDS else 'MISSED'}"
            )


def _run(project: Path, agent: str) -> Path:
    """Its subject and agent answer at once, so nearly all the time is the runner's."""
    config = write_project(project, TASKS, nap=0)
    config.write_text(f'workloads = ["trials"]\n{config.read_text()}\n[agent]\n{agent}\n')
    command = [sys.executable, "-m", "trufflebench", "run", config, "--out", project / "run"]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"the run failed: {done.stderr}{done.stdout}")
    return project / "run/arm"


def _added_seconds(arm: Path) -> dict[str, list[float]]:
    """From the start of one pass to the start of the next, less the agent's commands."""
    transcripts, added = read_transcripts(arm), defaultdict(list)
    trials = {it.pass_number: it.part for it in read_seals(arm) if it.workload}
    starts: dict[int | None, int] = {}
    for stamp, _ in read_events(arm, Check):
        if stamp.workload:
            starts.setdefault(stamp.pass_number, stamp.monotonic_ns)
    # The first trial loads what the others reuse.
    for (number, start), (_, end) in pairwise([*starts.items()][1:]):
        trial = transcripts[trials[number] or ""]
        if not trial.calls:
            raise RuntimeError(f"{trial.assignment.trial} made no call")
        own = sum(call.seconds or 0 for call in trial.calls)
        seconds = (end - start) / 1e9
        added[trial.assignment.solver_arm].append(seconds - own)
    return added
