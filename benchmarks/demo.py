"""A repeated `make demo`, and how much of it the subjects' own calls take."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from trufflebench.builds.engine import connect
from trufflebench.record.events import Call
from trufflebench.record.journal import read_events


def measure() -> Iterator[str]:
    client = connect()
    with tempfile.TemporaryDirectory() as scratch:
        _make_demo(Path(scratch, "first"))
        images = set(client.api.images(all=True, quiet=True))
        run = Path(scratch, "second")
        seconds = _make_demo(run)
        arms = json.loads((run / "summary.json").read_text())["arms"]
        built = len(set(client.api.images(all=True, quiet=True)) - images)
        reindexed = sum(not arm["index_reused"] for arm in arms.values())
        calls = (it for name in arms for _, it in read_events(run / name, Call))
        own = sum(call.seconds for call in calls)
        yield f"{seconds:.1f} s (target: under 20); images built: {built}; reindexed: {reindexed}"
        yield f"{own:.1f} s of that is in the calls of its {len(arms)} arms"


def _make_demo(out: Path) -> float:
    started = time.monotonic()
    subprocess.run(["make", "demo", f"ARGS=--out {out}"], check=True, capture_output=True)
    return time.monotonic() - started
