"""Timing verdicts in real containers: an arm against itself, and against 20% more work."""

import math
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from tests.project import Project
from trufflebench.runs.comparing import compare_sources
from trufflebench.verdicts.comparison import MetricComparison
from trufflebench.workloads.latency.presentation import SERIAL_LATENCY

RUNS, ROUNDS = 20, 10
_STEPS = 10_000_000

# It computes rather than sleeps, so that it feels the machine's noise as a real subject does.
_SUBJECT = r"""
#include <stdio.h>
#include <string.h>

int main(int count, char **arguments) {
    for (int at = 1; at < count; at++) {
        if (strcmp(arguments[at], "--help") == 0)
            return puts("--workspace --member --no-daemon") < 0;
        if (strcmp(arguments[at], "search") == 0) {
            volatile unsigned long start = 1, end;
            unsigned long state = start;
            for (long step = 0; step < STEPS; step++)
                state = state * 6364136223846793005UL + (state >> 33);
            end = state;
            return puts("{\"hits\":[],\"coverage\":[{\"state\":\"searched\"}]}") < 0;
        }
    }
    return puts("{\"generation\":1,\"coverage\":{\"indexed_files\":3}}") < 0;
}
"""
_CONFIG = """
workloads = ["latency"]
rounds = {rounds}
latency = {{ serial = 15, clients = 1, waves = 1 }}
builds = {{ plain = {{ binary = "plain" }}, slowed = {{ binary = "slowed" }} }}
arms = {{ a = {{ build = "plain" }}, again = {{ build = "plain" }}, slow = {{ build = "slowed" }} }}
"""


def measure(runs: int = RUNS, rounds: int = ROUNDS) -> Iterator[str]:
    if shutil.which("cc") is None:
        yield "not measured: cc is not on PATH"
        return
    same, slowed = [], []
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch))
        project.configure(_CONFIG.format(rounds=rounds))
        _compile(project.root / "plain", _STEPS)
        _compile(project.root / "slowed", _STEPS * 6 // 5)
        for _ in range(runs):
            outcome = project.run(sandbox="docker")
            if outcome.code != 0:
                yield f"not measured: a run failed: {outcome.stdout}{outcome.stderr}"
                return
            same.append(_against_a(outcome.directory, "again"))
            slowed.append(_against_a(outcome.directory, "slow"))
    false = sum(row.verdict != "cannot_tell" for row in same)
    caught = sum(row.verdict == "worse" for row in slowed)
    yield f"{runs} runs of {rounds} rounds"
    yield f"itself: {false} verdicts (target: at most 3 of 20); {_typical(same)}"
    yield f"20% more work: {caught} caught (target: at least 18 of 20); {_typical(slowed)}"


def _compile(binary: Path, steps: int) -> None:
    command = ["cc", "-O1", "-static", f"-DSTEPS={steps}", "-x", "c", "-", "-o", str(binary)]
    subprocess.run(command, input=_SUBJECT, text=True, check=True)


def _against_a(run: Path, arm: str) -> MetricComparison:
    """Each pair alone, as two arms would be compared, with no correction for the third."""
    comparison = compare_sources([f"{run}:a", f"{run}:{arm}"])
    (row,) = (it for it in comparison.comparisons if it.metric == SERIAL_LATENCY.name)
    return row


def _typical(rows: list[MetricComparison]) -> str:
    return f"median difference {math.expm1(median(row.difference for row in rows)):+.1%}"
