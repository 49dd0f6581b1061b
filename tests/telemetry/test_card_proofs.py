import pytest

from trufflebench.record.events import Stamp
from trufflebench.record.gpu import GpuSample
from trufflebench.telemetry.card_proofs import CardUse
from trufflebench.telemetry.gpu_attribution import NOBODY

SAMPLES = {
    "#": {"subject_memory_bytes": 900 << 20, "subject_memory_source": "process"},
    "0": {"subject_memory_bytes": 0, "subject_memory_source": "process"},
    "~": {"subject_memory_bytes": 9 << 20, "subject_memory_source": "device_over_idle"},
    "-": {"unknown": {"subject_memory_bytes": NOBODY}},
    "?": {"unknown": {"subject_memory_bytes": "NVML failed to list the card's processes"}},
}


@pytest.mark.parametrize(
    ("attempts", "passes"),
    [
        (["#000000#"], False),
        (["#------#"], False),
        (["#~~~~~~#"], False),
        (["#??????#"], True),
        (["###--###"], True),
        (["#" * 95 + "-" * 5], True),
        (["#" * 94 + "-" * 6], False),
        (["#------", "##"], True),
    ],
)
def test_the_card_must_stay_in_use_while_graded_attempts_run(attempts, passes):
    use = CardUse("GPU-a")
    for phase, written in (("warmup", ["0" * 50]), ("measure", attempts)):
        for number, samples in enumerate(written, 1):
            for sign in samples:
                stamp = Stamp(phase=phase, task="drink", attempt=number)
                use.add(stamp, GpuSample(card="GPU-a", **SAMPLES[sign]))
    assert use.proof()[0] is passes
