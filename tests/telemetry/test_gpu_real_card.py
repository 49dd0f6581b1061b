"""Against a real card, which should be otherwise idle: `pytest -m gpu`, without xdist."""

import os
import subprocess
import sys

import pytest

from trufflebench.telemetry.card_meter import CardMeter
from trufflebench.telemetry.card_proofs import memory_proof
from trufflebench.telemetry.cards import NoGpuError, gpu_host, select_card
from trufflebench.telemetry.presence import claim_cards

pytestmark = pytest.mark.gpu

GIB = 2**30
# Takes one step for each line of input, so that the card is read between the steps.
ALLOCATOR = f"""
import ctypes, sys

cuda = ctypes.CDLL("libcuda.so.1")

def call(name, *arguments):
    if status := getattr(cuda, name)(*arguments):
        sys.exit(f"{{name}} failed with CUresult {{status}}")

def reached(step):
    call("cuCtxSynchronize")
    print(step, flush=True)
    sys.stdin.readline()

device, context, address = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_uint64()
call("cuInit", 0)
call("cuDeviceGet", ctypes.byref(device), 0)
call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
call("cuCtxSetCurrent", context)
reached("context")
call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t({GIB}))
# WSL2 commits memory only when it is touched.
call("cuMemsetD8_v2", address, ctypes.c_ubyte(1), ctypes.c_size_t({GIB}))
reached("allocated")
"""


@pytest.fixture
def card():
    try:
        card = select_card(gpu_host(), None, pinned_runtime=False)
    except NoGpuError as error:
        pytest.skip(str(error))
    with claim_cards([card]):
        yield card


@pytest.mark.parametrize("pids_known", [True, False], ids=["by_pid", "over_idle"])
def test_a_known_gibibyte_reads_within_two_percent(card, pids_known):
    meter = CardMeter(card)
    idle = meter.idle()
    with subprocess.Popen(
        [sys.executable, "-c", ALLOCATOR],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": card.uuid},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as child:
        pids = {child.pid} if pids_known else None
        assert child.stdout.readline() == b"context\n"
        before = meter.sample(pids)
        child.stdin.write(b"\n")
        assert child.stdout.readline() == b"allocated\n"
        after = meter.sample(pids)

    passed, detail = memory_proof(idle, after)
    assert passed, detail
    assert after.subject_memory_source == before.subject_memory_source
    assert after.subject_memory_bytes - before.subject_memory_bytes == pytest.approx(GIB, rel=0.02)
    assert after.device_memory_bytes - before.device_memory_bytes == pytest.approx(GIB, rel=0.02)
