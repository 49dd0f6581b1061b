import json

import pynvml
import pytest

from tests.doubles.nvml import BEYOND_ANY_PID, MIB, UUIDS, FakeCard, FakeNvml
from trufflebench.record.gpu import GpuIdle, GpuProcess, GpuSample
from trufflebench.telemetry.card_meter import CardMeter
from trufflebench.telemetry.card_proofs import memory_proof, other_processes_warning
from trufflebench.telemetry.cards import gpu_host

CARD = UUIDS[0]
SUBJECT, STRANGER = BEYOND_ANY_PID + 1, BEYOND_ANY_PID + 2


@pytest.fixture
def held():
    return {}


@pytest.fixture
def nvml(monkeypatch, held):
    return FakeNvml(
        cards=[FakeCard(uuid) for uuid in UUIDS],
        holdings=lambda uuid: held if uuid == CARD else {},
        clock=lambda: 0,
    ).install(monkeypatch)


@pytest.fixture
def meter(nvml):
    return CardMeter(gpu_host().cards[0])


def test_every_field_is_read_in_its_unit(meter, nvml, held):
    idle = GpuIdle(card=CARD, device_memory_bytes=10 * MIB, power_watts=20.0, other_processes=[])
    assert meter.idle() == idle
    held[SUBJECT] = 900 * MIB
    nvml.cards[0].throttle_mask = pynvml.nvmlClocksEventReasonSwPowerCap | 0x8000
    assert meter.sample({SUBJECT}) == GpuSample(
        card=CARD,
        subject_memory_bytes=900 * MIB,
        subject_memory_source="process",
        device_memory_bytes=910 * MIB,
        power_watts=150.0,
        energy_millijoules=5_000_000,
        utilization_percent=60,
        temperature_celsius=55,
        sm_clock_mhz=2520,
        memory_clock_mhz=10501,
        throttle_reasons=["sw_power_cap", "0x8000"],
        other_processes=[],
    )


def test_an_idle_card_is_not_throttled(meter):
    assert meter.sample(set()).throttle_reasons == []


def test_slow_fields_are_read_every_fifth_time_or_on_request(meter, nvml):
    temperatures = [meter.sample(set()).temperature_celsius for _ in range(6)]
    assert temperatures == [55, None, None, None, None, 55]
    assert nvml.calls["nvmlDeviceGetTemperature"] == 2
    assert meter.sample(set(), full=True).temperature_celsius == 55


def test_a_line_leaves_out_nulls_but_not_zeros(meter):
    meter.idle()
    meter.sample(set())
    sample = meter.sample(set())
    line = json.loads(json.dumps(sample.model_dump()))
    assert line == {
        "type": "gpu",
        "card": CARD,
        "subject_memory_bytes": 0,
        "subject_memory_source": "device_over_idle",
        "device_memory_bytes": 10 * MIB,
        "power_watts": 20.0,
        "energy_millijoules": 5_000_000,
    }
    assert GpuSample.model_validate(line) == sample


@pytest.mark.parametrize(
    ("function", "fields"),
    [
        ("MemoryInfo", ["device_memory_bytes"]),
        ("FieldValues", []),
        ("TotalEnergyConsumption", ["energy_millijoules"]),
        ("UtilizationRates", ["utilization_percent"]),
        ("Temperature", ["temperature_celsius"]),
        ("ClockInfo", ["sm_clock_mhz", "memory_clock_mhz"]),
        ("CurrentClocksEventReasons", ["throttle_reasons"]),
        ("GraphicsRunningProcesses", []),
    ],
)
def test_an_unsupported_field_costs_only_itself(meter, nvml, held, function, fields):
    nvml.unsupported(f"nvmlDeviceGet{function}")
    meter.idle()
    held[SUBJECT] = MIB
    sample = meter.sample({SUBJECT})
    assert sample.unknown == dict.fromkeys(fields, "NVML: Not Supported")
    assert {field for field, value in sample if value is None} == {"lost", *fields}


def test_a_binding_that_lacks_a_function_is_survived(meter, monkeypatch):
    monkeypatch.delattr(pynvml, "nvmlDeviceGetFieldValues")
    monkeypatch.delattr(pynvml, "nvmlDeviceGetPowerUsage")
    assert list(meter.idle().unknown) == ["power_watts"]


@pytest.mark.parametrize(("instant", "peak", "idle"), [(True, 150, 20), (False, 20, 85)])
def test_power_is_that_of_the_moment_where_the_card_tells_it(
    meter, nvml, held, instant, peak, idle
):
    nvml.has_instant_power = instant
    meter.idle()
    held[SUBJECT] = MIB
    assert meter.sample({SUBJECT}).power_watts == peak
    nvml.clock = lambda: 0.5
    held.clear()
    assert meter.idle().power_watts == idle


@pytest.mark.parametrize(
    ("code", "error"),
    [
        (pynvml.NVML_ERROR_GPU_IS_LOST, "NVML: GPU is lost"),
        (pynvml.NVML_ERROR_UNKNOWN, "NVML: Unknown Error"),
    ],
)
def test_a_lost_card_is_recorded_and_fails_the_proof(meter, nvml, code, error):
    idle = meter.idle()
    nvml.lose(code)
    sample = meter.sample({SUBJECT})
    assert sample == GpuSample(card=CARD, lost=error)
    assert meter.idle() == CardMeter(meter.card).idle() == GpuIdle(card=CARD, lost=error)
    passed, detail = memory_proof(idle, sample)
    assert not passed
    assert detail.startswith(f"{CARD} was lost during the run ({error}).")


def test_the_proof_is_about_one_card(meter, held):
    second = CardMeter(gpu_host().cards[1])
    idle, second_idle = meter.idle(), second.idle()
    held[SUBJECT] = 900 * MIB
    proof = memory_proof(idle, meter.sample({SUBJECT}))
    assert proof == (True, f"the subject's processes hold 900 MiB on {CARD}")
    assert memory_proof(second_idle, second.sample({SUBJECT}))[0] is False


@pytest.mark.parametrize(("mebibytes", "passes"), [(64, False), (65, True)])
def test_a_rise_over_idle_proves_use_only_above_the_noise(meter, held, mebibytes, passes):
    idle = meter.idle()
    held[SUBJECT] = mebibytes * MIB
    passed, detail = memory_proof(idle, meter.sample(None))
    assert passed is passes
    assert detail.startswith(
        f"device memory on {CARD} is {mebibytes} MiB over idle "
        "(no per-process figure; up to 64 MiB counts as noise)"
    )


def test_without_a_baseline_or_a_process_nothing_is_proven(meter):
    passed, detail = memory_proof(GpuIdle(card=CARD), meter.sample(None))
    assert not passed
    assert "per-process memory is hidden, and the idle card's memory is unknown" in detail


def test_other_processes_are_warned_of(meter, held):
    assert other_processes_warning(meter.idle()) is None
    held[STRANGER] = 2048 * MIB
    assert other_processes_warning(meter.idle()) == (
        f"{CARD} is also used by PID {STRANGER} with 2,048 MiB. Device memory, utilization, power "
        "and energy are null while it is, and latency may suffer. Stop it, or choose another card."
    )


def test_a_newcomer_is_listed_at_once_and_not_on_every_line(meter, held):
    meter.idle()
    held[SUBJECT] = MIB
    meter.sample({SUBJECT})
    held[STRANGER] = MIB
    listed = [meter.sample({SUBJECT}).other_processes for _ in range(2)]
    assert listed == [[GpuProcess(pid=STRANGER, memory_bytes=MIB)], None]
