"""A GPU host for passes in containers."""

import os
from contextlib import suppress

import psutil

from tests.doubles.gpu_engine import GpuEngine
from tests.doubles.nvml import MIB, UUIDS, FakeCard, FakeNvml


def install_cards(monkeypatch, libcuda):
    """An inference worker in a container holds 900 MiB, as does a tool that is shown the card."""

    def holdings(uuid):
        found = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if any(it.startswith("/subject/") for it in process.cmdline()) and (
                    process.cmdline()[-1:] == ["semantic-worker-serve"]
                    or uuid == process.environ().get("CUDA_VISIBLE_DEVICES")
                ):
                    found[process.pid] = 900 * MIB
        return found

    assigned = os.environ.get("CUDA_VISIBLE_DEVICES")
    FakeNvml([FakeCard(it) for it in UUIDS], holdings=holdings).install(monkeypatch)
    GpuEngine(hook=libcuda).install(monkeypatch)
    if assigned is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", assigned)
