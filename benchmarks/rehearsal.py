"""How long a lexical arm's rehearsal takes in containers, once its image is built."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from trufflebench.execution.preflight import plan_arms
from trufflebench.execution.rehearsal.rehearsing import rehearse
from trufflebench.execution.selection import Request

_CONFIG = """
manifest = "unused.json"
builds.bm25.baseline = "bm25"
builds.ripgrep.tool = "ripgrep"
arms.bm25.build = "bm25"
arms.ripgrep.build = "ripgrep"
"""


def measure() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "rehearsal.toml")
        path.write_text(_CONFIG)
        config, arms, backend = plan_arms(Request(path))
    for arm in arms:
        started = time.monotonic()
        seen = rehearse(arm, config, backend)
        seconds, held = time.monotonic() - started, sum(it.status == "ok" for it in seen)
        yield f"{arm.name}: {seconds:.1f} s (target: under 10); {held} of {len(seen)} lines are ok"
        yield from (f"{it.status}: {it.check}: {it.message}" for it in seen if it.status != "ok")
