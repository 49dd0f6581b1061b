"""The NVML proof of any tool, with a fake NVML in this process."""

from contextlib import suppress

import psutil
import pytest

from tests.doubles.nvml import MIB, UUIDS, FakeNvml
from tests.tools.made_up import COMMAND_BUILD, MCP_BUILD, arm
from trufflebench.execution.controller import execute
from trufflebench.execution.preflight import plan_run
from trufflebench.execution.selection import Request


def programs():
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [process.pid] * any("/binaries/" in it for it in process.cmdline())
    return found


@pytest.mark.parametrize("uses_card", [True, False])
@pytest.mark.parametrize(
    "build",
    [MCP_BUILD, pytest.param(COMMAND_BUILD, marks=pytest.mark.slow)],
    ids=["server", "a process for each call"],
)
def test_a_cuda_arm_must_be_seen_on_its_card(bench, monkeypatch, build, uses_card):
    holdings = (lambda _: dict.fromkeys(programs(), 900 * MIB)) if uses_card else (lambda _: {})
    FakeNvml(holdings=holdings).install(monkeypatch)
    bench.add(build + arm('provider = "cuda"\nenv = { FAULT = "slow" }'))
    request = Request(bench.config, tasks=["door"], sandbox="local", out=bench.root / "run")
    _, summary = execute(plan_run(request))
    measured = summary.arms["a"]
    assert measured.status == ("ok" if uses_card else "void"), measured.reason
    if uses_card:
        assert measured.resources.peak_gpu_memory_bytes == 900 * MIB
    else:
        assert UUIDS[0] in measured.reason
