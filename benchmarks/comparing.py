"""`trufflebench compare` on a made-up run of 2,000 tasks by 4 arms."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.made_up_run import make_run

TASKS, ARMS = 2000, ("old", "new", "newer", "newest")


def measure() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        make_run(run, TASKS, ARMS)
        command = [sys.executable, "-m", "trufflebench", "compare", str(run), "--format"]
        for kind in ("table", "json"):
            started, used = time.monotonic(), _cpu_seconds()
            done = subprocess.run([*command, kind], check=True, capture_output=True)
            seconds, used = time.monotonic() - started, _cpu_seconds() - used
            yield f"as {kind}: {seconds:.1f} s, {used:.1f} s of CPU (target: under 10)"
    rows = json.loads(done.stdout)["comparisons"]
    yield f"{len(rows)} tests, each over at least {min(row['clusters'] for row in rows):,} clusters"


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
