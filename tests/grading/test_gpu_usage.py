import pytest

from trufflebench.record.events import Stamp
from trufflebench.record.gpu import CardUsage, GpuIdle, GpuProcess, GpuRelease, GpuSample
from trufflebench.record.samples import PhaseEnd
from trufflebench.telemetry.gpu_usage import GpuUsage
from trufflebench.telemetry.resources import summarize_resources

END = "the end of a phase"
NO_COUNTER = {"unknown": {"energy_millijoules": "NVML: Not Supported"}}


def sample(seconds, joules=None, *, phase="measure", number=1, card="GPU-a", **fields):
    stamp = Stamp(monotonic_ns=int(seconds * 1e9), pass_number=number, phase=phase)
    counter = None if joules is None else joules * 1000
    return stamp, GpuSample(card=card, energy_millijoules=counter, **fields)


def idle(watts, card="GPU-a", **fields):
    return Stamp(), GpuIdle(card=card, power_watts=watts, **fields)


def holding(size, source="process"):
    return {"subject_memory_bytes": size, "subject_memory_source": source}


def summarize(*lines):
    usage = GpuUsage()
    for line in lines:
        if line == END:
            usage.end_segment()
        else:
            usage.add(*line)
    return usage.summarize()


@pytest.mark.parametrize(("phases", "peak"), [(["trial"], 9), (["trial", "measure"], 10)])
def test_trials_give_the_headline_memory_unless_something_was_measured(phases, peak):
    lines = []
    for number, phase in enumerate(phases):
        for second in (0, 2):
            lines.append(sample(second, 50 * second, phase=phase, **holding(9 + number)))
        lines.append((lines[-1][0], PhaseEnd(seconds=2)))
    resources, _ = summarize_resources(lines, {}, arm_is_ok=True)
    assert resources.peak_gpu_memory_bytes == peak
    assert resources.gpu_energy_joules == (100 if "measure" in phases else None)


def test_a_phase_has_every_figure():
    first = {"utilization_percent": 20, "temperature_celsius": 70, "sm_clock_mhz": 1000}
    last = {"utilization_percent": 60, "temperature_celsius": 50, "sm_clock_mhz": 2000}
    summary = summarize(
        idle(20),
        sample(10, 1000, power_watts=100, throttle_reasons=["sync_boost"], **first, **holding(5)),
        sample(11, 1100, power_watts=250, device_memory_bytes=12, **holding(9)),
        sample(14, 1600, power_watts=100, memory_clock_mhz=9000, throttle_reasons=[], **last),
    )
    usage = CardUsage(
        samples=3,
        peak_subject_memory_bytes=9,
        peak_subject_memory_source="process",
        peak_device_memory_bytes=12,
        mean_utilization_percent=40,
        mean_power_watts=150,
        peak_power_watts=250,
        energy_joules=600,
        energy_seconds=4,
        idle_power_watts=20,
        idle_energy_joules=80,
        peak_temperature_celsius=70,
        mean_sm_clock_mhz=1500,
        mean_memory_clock_mhz=9000,
        throttle_reasons=["sync_boost"],
        unknown={},
    )
    assert summary.model_dump() == {
        "peak_gpu_memory_bytes": 9,
        "peak_gpu_memory_source": "process",
        "gpu_energy_joules": 600,
        "gpu_idle_energy_joules": 80,
        "unknown": {},
        "warnings": [],
        "phases": {"measure": {"GPU-a": usage.model_dump()}},
    }


def test_every_null_has_a_reason():
    usage = summarize(sample(0)).phases["measure"]["GPU-a"]
    nulls = {figure for figure, value in usage if value is None}
    assert nulls == {"peak_subject_memory_source", *usage.unknown}
    assert nulls == set(CardUsage.model_fields) - {"samples", "unknown"}


@pytest.mark.parametrize(
    ("gap", "number"), [([END], 1), ([sample(5, 500, phase="warmup")], 1), ([], 2)]
)
def test_the_counter_is_never_differenced_across_a_gap(gap, number):
    later = [sample(50, 9000, number=number), sample(53, 9030, number=number)]
    usage = summarize(sample(0, 0), sample(2, 100), *gap, *later).phases["measure"]["GPU-a"]
    assert (usage.energy_joules, usage.energy_seconds) == (130, 5)


def test_each_pass_has_its_own_idle_draw():
    first = [idle(10), sample(0, 0), sample(2, 100), END]
    second = [idle(30), sample(9, 200, number=2), sample(12, 300, number=2), END]
    assert summarize(*first, *second).gpu_idle_energy_joules == 110


def test_the_counter_bridges_a_missed_reading():
    assert summarize(sample(0, 0), sample(1, **NO_COUNTER), sample(2, 70)).gpu_energy_joules == 70


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([sample(0, 0), sample(0.5, 9)], "the phase ran for 0.50 s at a time, and the energy"),
        ([sample(0, 0), sample(0.75, 9), END] * 9, "the phase ran for 0.75 s at a time"),
        ([sample(0, 7), sample(5, 7)], "the energy counter did not move"),
        ([sample(0, 7), sample(1, 0), sample(5, 90)], "the energy counter ran backwards"),
        ([sample(0, **NO_COUNTER)], "the energy counter cannot be read (NVML: Not Supported)"),
        ([sample(0, **NO_COUNTER), sample(1, 0), sample(5, 9)], "the energy counter cannot"),
        ([sample(0, 0), sample(5, 9), sample(9, **NO_COUNTER), END], "the energy counter cannot"),
    ],
)
def test_doubtful_energy_is_null_with_a_reason(lines, reason):
    summary = summarize(*lines)
    assert summary.gpu_energy_joules is None
    assert summary.unknown["gpu_energy_joules"].startswith(f"GPU-a: {reason}")


def test_cards_are_added_up_under_the_weaker_label():
    summary = summarize(
        sample(0, 0, phase="prepare", **holding(9999)),
        sample(1, 0, **holding(100)),
        sample(1, 500, card="GPU-b", **holding(30, "device_over_idle")),
        sample(3, 10),
        sample(3, 505, card="GPU-b"),
    )
    assert summary.peak_gpu_memory_bytes == 130
    assert summary.peak_gpu_memory_source == "device_over_idle"
    assert summary.gpu_energy_joules == 15


def test_a_total_never_leaves_out_a_card():
    summary = summarize(idle(20), idle(20, "GPU-b"), sample(0, 0, **holding(1)), sample(2, 9))
    assert (summary.peak_gpu_memory_bytes, summary.peak_gpu_memory_source) == (None, None)
    assert set(summary.unknown.values()) == {"GPU-b was not sampled in the measure phase"}


def test_without_samples_nothing_is_zero():
    headlines = ["peak_gpu_memory_bytes", "gpu_energy_joules", "gpu_idle_energy_joules"]
    assert summarize().unknown == dict.fromkeys(headlines, "no GPU was sampled")


@pytest.mark.parametrize(
    ("first", "second", "peak"),
    [
        (holding(900), holding(910, "device_over_idle"), (900, "process")),
        (holding(0), holding(910, "device_over_idle"), (910, "device_over_idle")),
        (holding(0), holding(0), (0, "process")),
        (holding(0), {"unknown": {"subject_memory_bytes": "hidden"}}, (None, None)),
    ],
)
def test_the_peak_keeps_its_source(first, second, peak):
    summary = summarize(sample(0, **first), sample(1, **second))
    assert (summary.peak_gpu_memory_bytes, summary.peak_gpu_memory_source) == peak


def test_a_card_lost_while_measuring_has_no_headline():
    summary = summarize(sample(0, 0, **holding(9)), sample(5, 50), sample(6, lost="gone"))
    assert (summary.peak_gpu_memory_bytes, summary.gpu_energy_joules) == (None, None)
    assert set(summary.unknown.values()) == {"GPU-a was lost (gone)"}
    assert summary.warnings == [
        "GPU-a was lost during the run (gone). Look for Xid errors in `dmesg`."
    ]


def test_throttling_and_sharing_are_warned_of_once_and_only_while_measuring():
    trouble = {
        "throttle_reasons": ["sw_power_cap", "applications_clocks_setting"],
        "other_processes": [GpuProcess(pid=7, name="ollama")],
    }
    assert summarize(sample(0, phase="prepare", **trouble), sample(1)).warnings == []
    assert summarize(sample(0, **trouble), sample(1, **trouble)).warnings == [
        "GPU-a was throttled while measuring (sw_power_cap), so latency may read high. "
        "Check its cooling and its power limit.",
        "GPU-a was shared with ollama (PID 7) while measuring, so its device figures and energy "
        "are null, and latency may read high. Rerun on a free card.",
    ]


@pytest.mark.parametrize(
    ("joules", "reason"),
    [
        ([0, 23, 46, 69, 92], "gives 69 J, but power times time is 300 J"),
        ([0, 200, 400, 600, 800], "gives 600 J, but power times time is 300 J"),
        ([*range(0, 1900, 100), 1800, 1800], "stood still for the last 2.0 s"),
        ([0, 100, 100, 100, 390], None),
    ],
)
def test_energy_must_agree_with_power_times_time(joules, reason):
    summary = summarize(*(sample(at, it, power_watts=100) for at, it in enumerate(joules)))
    assert summary.gpu_energy_joules == (None if reason else joules[-1])
    assert (reason or "") in summary.unknown.get("gpu_energy_joules", "")


@pytest.mark.parametrize(
    ("source", "others", "left", "memory", "reason"),
    [
        ("process", [GpuProcess(pid=7, name="ollama")], 0, 9, "shared with ollama (PID 7)"),
        ("device_over_idle", [], 8000 << 20, None, "8,000 MiB stayed when the subject stopped"),
    ],
)
def test_a_shared_card_has_no_energy_or_device_figures(source, others, left, memory, reason):
    gauges = {"power_watts": 100, "device_memory_bytes": 99, "utilization_percent": 60}
    summary = summarize(
        idle(20),
        sample(0, 0, **gauges, **holding(9, source)),
        sample(2, 200, **gauges, other_processes=others),
        (Stamp(), GpuRelease(card="GPU-a", left_bytes=left)),
    )
    assert (summary.peak_gpu_memory_bytes, summary.gpu_energy_joules) == (memory, None)
    assert reason in summary.unknown["gpu_energy_joules"]
    usage = summary.phases["measure"]["GPU-a"]
    for figure in ("peak_device_memory_bytes", "mean_power_watts", "mean_utilization_percent"):
        assert (getattr(usage, figure), reason in usage.unknown[figure]) == (None, True)


def test_a_card_that_was_shared_only_while_idle_has_no_idle_draw():
    summary = summarize(idle(90, other_processes=[GpuProcess(pid=7)]), sample(0, 0), sample(2, 50))
    assert (summary.gpu_energy_joules, summary.gpu_idle_energy_joules) == (50, None)


def test_a_reading_of_power_that_lags_does_not_cost_a_true_energy():
    lagging = [
        sample(0, 0, power_watts=30),
        sample(1, 300, power_watts=300),
        sample(2, 600, power_watts=300),
    ]
    assert summarize(*lagging).gpu_energy_joules == 600
