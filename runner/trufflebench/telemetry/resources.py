"""Memory, CPU and GPU figures for each phase, from an arm's samples and calls."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

from trufflebench.record.events import Phase, Stamp
from trufflebench.record.gpu import CardUsage
from trufflebench.record.samples import PhaseEnd, ProcessSample, Sample
from trufflebench.record.summary import PeakSource, PhaseResources, Resources
from trufflebench.telemetry.energy import ENERGY_FIGURES
from trufflebench.telemetry.gpu_usage import GpuUsage

_IDLING = "in a trial, most of the card's energy is spent waiting for the agent"
# Only a run of release 0.1.0 can be ok with neither phase.
_UNSAMPLED = "no phase was measured; trials are not, as an agent's own commands would count"
_WITNESSED = "further calls had to prove each search's lanes"
_ONLY_RSS = "the release that made this run recorded only the summed RSS"


class _PhaseTally:
    """One phase, over all the passes and segments that it ran in."""

    def __init__(self) -> None:
        self.samples = 0
        self.peaks: dict[PeakSource, int] = {
            "sampled_total_rss": 0,
            "process_high_water_mark": 0,
            "call_max_rss": 0,
        }
        self.memory: int | None = 0  # None once a sample lacks it
        self.ends: list[PhaseEnd] = []

    def add(self, sample: ProcessSample) -> None:
        self.samples += 1
        self.note_peak("sampled_total_rss", sample.rss_bytes)
        self.note_peak("process_high_water_mark", sample.high_water_mark_bytes)
        peak = sample.peak_memory_bytes
        self.memory = None if self.memory is None or peak is None else max(self.memory, peak)

    def note_peak(self, source: PeakSource, size: int) -> None:
        self.peaks[source] = max(self.peaks[source], size)

    def summarize(self, gpus: dict[str, CardUsage]) -> PhaseResources:
        unknown = {figure: why for end in self.ends for figure, why in end.unknown.items()}
        source = max(self.peaks, key=self.peaks.__getitem__)
        if not self.peaks[source]:
            unknown.setdefault("peak_rss_bytes", "no process lived long enough to be measured")
        has_peak, has_cpu = "peak_rss_bytes" not in unknown, "cpu_seconds" not in unknown
        # Within one process, RSS already counts each page once.
        alone = self.peaks["process_high_water_mark"], self.peaks["call_max_rss"]
        memory = _largest([self.memory, *alone]) if has_peak else None
        if memory is None:
            unknown.setdefault("peak_memory_bytes", unknown.get("peak_rss_bytes", _ONLY_RSS))
        cores = [end.usable_cores for end in self.ends]
        throttled = [end.throttled_seconds for end in self.ends]
        cgroups = [end.cgroup for end in self.ends]
        return PhaseResources(
            seconds=math.fsum(end.seconds for end in self.ends),
            samples=self.samples,
            peak_memory_bytes=None if "peak_memory_bytes" in unknown else memory,
            peak_rss_bytes=self.peaks[source] if has_peak else None,
            peak_rss_source=source if has_peak else None,
            pss_bytes=_largest(end.pss_bytes for end in self.ends),
            cpu_seconds=math.fsum(end.cpu_seconds or 0 for end in self.ends) if has_cpu else None,
            cpu_source=self.ends[0].cpu_source if has_cpu else None,
            usable_cores=None if None in cores else min(filter(None, cores), default=None),
            throttled_seconds=None if None in throttled else math.fsum(filter(None, throttled)),
            cgroup_peak_bytes=_largest(it.peak_bytes if it else None for it in cgroups),
            cgroup_anonymous_bytes=_largest(it.anonymous_bytes if it else None for it in cgroups),
            cgroup_file_bytes=_largest(it.file_bytes if it else None for it in cgroups),
            gpus=gpus,
            unknown=unknown,
        )


def summarize_resources(
    samples: Iterable[tuple[Stamp, Sample]],
    call_peaks: Mapping[Phase, int],
    searches: int = 0,
    *,
    arm_is_ok: bool,
    was_cut_short: bool = False,
    witnessed: Container[Phase] = (),
) -> tuple[Resources, list[str]]:
    """The figures, and the warnings that go with them. Only an `ok` arm has headline figures."""
    tallies: dict[Phase, _PhaseTally] = defaultdict(_PhaseTally)
    gpu_usage = GpuUsage()
    for stamp, sample in samples:
        # By its tag, since `isinstance` is slow on a model and there may be millions.
        if sample.type != "processes" and sample.type != "phase_end":
            gpu_usage.add(stamp, sample)
        elif stamp.phase and sample.type == "phase_end":
            tallies[stamp.phase].ends.append(sample)
            gpu_usage.end_segment()
        elif stamp.phase and sample.type == "processes":
            tallies[stamp.phase].add(sample)
    for phase, size in call_peaks.items():
        tallies[phase].note_peak("call_max_rss", size)

    leading: Phase = "trial" if "trial" in tallies and "measure" not in tallies else "measure"
    gpu = gpu_usage.summarize(leading)
    phases = {
        phase: tally.summarize(gpu.phases.get(phase, {}))
        for phase, tally in tallies.items()
        if tally.ends
    }
    warnings = gpu.warnings + _out_of_memory(tallies)
    measured = phases.get(leading)
    if measured is None or not arm_is_ok:
        headlines = (
            "peak_memory_bytes",
            "peak_rss_bytes",
            "usable_cores",
            "throttled_seconds",
            "cpu_seconds",
            "peak_gpu_memory_bytes",
            "gpu_energy_joules",
        )
        why = _UNSAMPLED if arm_is_ok else "the arm is not ok"
        return Resources(phases=phases, unknown=dict.fromkeys(headlines, why)), warnings
    unknown = {key: why for key, why in measured.unknown.items() if key in Resources.model_fields}
    joules = gpu.gpu_energy_joules
    resources = Resources(
        peak_memory_bytes=measured.peak_memory_bytes,
        peak_rss_bytes=measured.peak_rss_bytes,
        peak_rss_source=measured.peak_rss_source,
        cpu_seconds=measured.cpu_seconds,
        usable_cores=measured.usable_cores,
        throttled_seconds=measured.throttled_seconds,
        peak_gpu_memory_bytes=gpu.peak_gpu_memory_bytes,
        peak_gpu_memory_source=gpu.peak_gpu_memory_source,
        gpu_energy_joules=gpu.gpu_energy_joules,
        gpu_idle_energy_joules=gpu.gpu_idle_energy_joules,
        gpu_joules_per_query=joules / searches if joules is not None and searches else None,
        unknown=unknown | gpu.unknown,
        phases=phases,
    )
    if leading == "trial":
        lost = {it: _IDLING for it in ENERGY_FIGURES if getattr(resources, it) is not None}
        lost |= {"cpu_seconds": _WITNESSED} if leading in witnessed else {}
        update = dict.fromkeys(lost) | {"unknown": resources.unknown | lost}
        return resources.model_copy(update=update), warnings
    if was_cut_short:
        resources = _without_totals(resources, "a measured pass was cut short and resumed")
    elif leading in witnessed:
        resources = _without_totals(resources, _WITNESSED)
    return resources, warnings


def _without_totals(resources: Resources, why: str) -> Resources:
    """Peaks still hold where sums would miss some work, or count work that no task asked for."""
    of_phase = ["cpu_seconds", "throttled_seconds"]
    measured = resources.phases["measure"]
    measured = measured.model_copy(
        update={
            **dict.fromkeys(of_phase),
            "unknown": measured.unknown | dict.fromkeys(of_phase, why),
        }
    )
    resources = resources.without([*of_phase, *ENERGY_FIGURES], why)
    return resources.model_copy(update={"phases": resources.phases | {"measure": measured}})


def _out_of_memory(tallies: Mapping[Phase, _PhaseTally]) -> list[str]:
    ends = (end for tally in tallies.values() for end in tally.ends)
    if any(end.cgroup and end.cgroup.oom_kills for end in ends):
        return ["the kernel killed a process that was out of memory; raise container.memory"]
    return []


def _largest(values: Iterable[int | None]) -> int | None:
    known = list(values)
    return None if None in known else max(filter(None, known), default=0)
