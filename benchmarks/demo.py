"""A repeated `make demo`, and what each of its arms costs apart from its tasks."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from trufflebench.builds.engine import connect
from trufflebench.record.events import Call, CorpusState
from trufflebench.record.journal import read_events
from trufflebench.workloads.registry import event_kinds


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
        yield f"{seconds:.1f} s (target: under 20); images built: {built}; reindexed: {reindexed}"
        for name, arm in arms.items():
            whole, own = _arm_seconds(run / name)
            fixed = whole - arm["resources"]["phases"]["measure"]["seconds"]
            yield (
                f"{name}: fixed cost {fixed:.2f} s (target: under 2), {fixed / whole:.0%} of the "
                f"arm; {own:.2f} s of it is the subject's own start, status and warm-up"
            )


def _make_demo(out: Path) -> float:
    started = time.monotonic()
    subprocess.run(["make", "demo", f"ARGS=--out {out}"], check=True, capture_output=True)
    return time.monotonic() - started


def _arm_seconds(arm: Path) -> tuple[float, float]:
    """From the fingerprint before the arm to that after it, and its calls outside tasks."""
    events = list(read_events(arm, *event_kinds()))
    first, *_, last = (at.monotonic_ns for at, event in events if isinstance(event, CorpusState))
    own = sum(event.seconds for at, event in events if isinstance(event, Call) and not at.task)
    return (last - first) / 1e9, own
