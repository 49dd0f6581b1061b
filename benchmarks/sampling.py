"""The controller's CPU time while it samples five daemons at 10 Hz."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import container, start_daemon
from trufflebench.formats.journal import Journal
from trufflebench.telemetry.card_meter import CardMeter
from trufflebench.telemetry.cards import NoGpuError, gpu_host
from trufflebench.telemetry.sampler import Sampler

SECONDS = 20


def measure() -> Iterator[str]:
    yield f"processes alone: {_share_of_a_core([]):.2%} of a core (target: about 1% or less)"
    try:
        meter = CardMeter(gpu_host().cards[0])
    except NoGpuError:
        yield "with a card: not measured, as this host has none"
        return
    meter.idle()
    yield f"with {meter.card.name}: {_share_of_a_core([meter]):.2%} of a core"


def _share_of_a_core(meters: list[CardMeter]) -> float:
    with container() as sandbox, tempfile.TemporaryDirectory() as scratch:
        for _ in range(5):
            start_daemon(sandbox, 50)
        with Sampler(Journal(Path(scratch, "arm")), sandbox.processes, meters).phase("measure"):
            before = time.process_time()
            time.sleep(SECONDS)
            return (time.process_time() - before) / SECONDS
