"""A detached daemon that holds 400 MiB, against the same daemon holding nothing."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import container, start_daemon
from trufflebench.formats.journal import Journal, read_samples
from trufflebench.grading.resources import summarize_resources
from trufflebench.telemetry.sampler import Sampler

HELD = 400


def measure() -> Iterator[str]:
    interpreter, holding = _peak_mebibytes(0), _peak_mebibytes(HELD)
    yield f"read {holding:.1f} MiB, of which the interpreter is {interpreter:.1f} MiB"
    yield f"ratio to the truth {holding / (HELD + interpreter):.4f} (target: within 5%)"


def _peak_mebibytes(held: int) -> float:
    with container() as sandbox, tempfile.TemporaryDirectory() as scratch:
        arm = Path(scratch, "arm")
        start_daemon(sandbox, held)
        with Sampler(Journal(arm), sandbox.processes).phase("measure"):
            time.sleep(0.5)
        resources, _ = summarize_resources(read_samples(arm), {}, arm_is_ok=True)
    assert resources.peak_rss_bytes
    return resources.peak_rss_bytes / 2**20
