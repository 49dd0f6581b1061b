"""Folds one card's samples of one phase into its figures."""

from collections import defaultdict
from typing import Any

from trufflebench.record.gpu import CardUsage, GpuIdle, GpuMemorySource, GpuProcess, GpuSample
from trufflebench.telemetry.gpu_energy import EnergyTally

# Each figure, and the field of a sample that it comes from.
_PEAKS = {
    "peak_device_memory_bytes": "device_memory_bytes",
    "peak_power_watts": "power_watts",
    "peak_temperature_celsius": "temperature_celsius",
}
_MEANS = {
    "mean_utilization_percent": "utilization_percent",
    "mean_power_watts": "power_watts",
    "mean_sm_clock_mhz": "sm_clock_mhz",
    "mean_memory_clock_mhz": "memory_clock_mhz",
}
_SAMPLED_FIELDS = {
    "peak_subject_memory_bytes": "subject_memory_bytes",
    **_PEAKS,
    **_MEANS,
    "throttle_reasons": "throttle_reasons",
}


class _Gauge:
    def __init__(self) -> None:
        self.peak: float | None = None
        self._total = 0.0
        self._count = 0

    def add(self, value: float | None) -> None:
        if value is not None:
            self.peak = value if self.peak is None else max(self.peak, value)
            self._total += value
            self._count += 1

    @property
    def mean(self) -> float | None:
        return self._total / self._count if self._count else None


class CardTally:
    def __init__(self) -> None:
        self.energy = EnergyTally()
        self.others: dict[int, GpuProcess] = {}
        self.throttle_reasons: set[str] | None = None
        self.lost: str | None = None
        self._samples = 0
        self._gauges = {field: _Gauge() for field in {*_PEAKS.values(), *_MEANS.values()}}
        self._idle_power = _Gauge()
        self._why_no_idle_power = "the idle card was not measured"
        self._subject_peaks: dict[GpuMemorySource, int] = defaultdict(int)
        self._unknown: dict[str, str] = {}

    def add(self, monotonic_ns: int, sample: GpuSample, idle: GpuIdle | None) -> None:
        self._samples += 1
        self._unknown |= sample.unknown
        self.lost = self.lost or sample.lost
        for field, gauge in self._gauges.items():
            gauge.add(getattr(sample, field))
        source, held = sample.subject_memory_source, sample.subject_memory_bytes
        if source and held is not None:
            self._subject_peaks[source] = max(self._subject_peaks[source], held)
        if sample.throttle_reasons is not None:
            self.throttle_reasons = {*(self.throttle_reasons or ()), *sample.throttle_reasons}
        self.others |= {other.pid: other for other in sample.other_processes or ()}

        idle_watts = idle.power_watts if idle else None
        if idle and (why := idle.lost or idle.unknown.get("power_watts")):
            self._why_no_idle_power = why
        self._idle_power.add(idle_watts)
        self.energy.add(monotonic_ns, sample, idle_watts)

    def usage(self) -> CardUsage:
        source = self._best_memory_source()
        throttling = self.throttle_reasons
        sampled: dict[str, Any] = {
            "peak_subject_memory_bytes": self._subject_peaks[source] if source else None,
            **{figure: self._gauges[field].peak for figure, field in _PEAKS.items()},
            **{figure: self._gauges[field].mean for figure, field in _MEANS.items()},
            "throttle_reasons": None if throttling is None else sorted(throttling),
        }
        unknown = {
            figure: self._why_never_read(_SAMPLED_FIELDS[figure])
            for figure, value in sampled.items()
            if value is None
        }
        energy = self.energy.total()
        if energy.why_unknown:
            unknown["energy_joules"] = unknown["energy_seconds"] = energy.why_unknown
        if energy.idle_joules is None:
            unknown["idle_energy_joules"] = energy.why_unknown or self._why_no_idle_power
        if self._idle_power.mean is None:
            unknown["idle_power_watts"] = self._why_no_idle_power
        return CardUsage(
            samples=self._samples,
            peak_subject_memory_source=source,
            energy_joules=energy.joules,
            energy_seconds=energy.seconds,
            idle_power_watts=self._idle_power.mean,
            idle_energy_joules=energy.idle_joules,
            unknown=unknown,
            **sampled,
        )

    def _best_memory_source(self) -> GpuMemorySource | None:
        """Once the subject's own memory has been seen, a rise over idle adds only noise."""
        peaks = self._subject_peaks
        if peaks.get("process"):
            return "process"
        # A zero is reported only if every sample of the phase knew the subject's memory.
        if "subject_memory_bytes" in self._unknown and not any(peaks.values()):
            return None
        return max(peaks, key=peaks.__getitem__, default=None)

    def _why_never_read(self, field: str) -> str:
        if self.lost:
            return f"the card was lost ({self.lost})"
        return self._unknown.get(field, "the phase ended before it was read")
