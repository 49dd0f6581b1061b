"""An arm's GPU figures, as a pure function of its samples, read one at a time."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from trufflebench.record.events import Phase, Stamp
from trufflebench.record.gpu import (
    CardUsage,
    GpuIdle,
    GpuMemorySource,
    GpuProcess,
    GpuRelease,
    GpuSample,
    GpuSummary,
)
from trufflebench.telemetry.card_proofs import why_not_alone
from trufflebench.telemetry.energy import EnergyTally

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
_OF_THE_WHOLE_CARD = (
    *_PEAKS,
    *_MEANS,
    "energy_joules",
    "energy_seconds",
    "idle_power_watts",
    "idle_energy_joules",
)

# Each headline figure, and the figure of a card that it adds up.
_HEADLINES = {
    "peak_gpu_memory_bytes": "peak_subject_memory_bytes",
    "gpu_energy_joules": "energy_joules",
    "gpu_idle_energy_joules": "idle_energy_joules",
}
# The other reasons are settings, which slow every arm alike.
_POWER_AND_HEAT = {
    "sw_power_cap",
    "hw_slowdown",
    "sw_thermal_slowdown",
    "hw_thermal_slowdown",
    "hw_power_brake_slowdown",
}


class _Gauge:
    def __init__(self) -> None:
        self.peak: float | None = None
        self._total = 0.0
        self._count = 0

    def add(self, value: float | None) -> None:
        if value is not None:
            if self.peak is None or value > self.peak:
                self.peak = value
            self._total += value
            self._count += 1

    @property
    def mean(self) -> float | None:
        return self._total / self._count if self._count else None


class CardTally:
    """Folds one card's samples of one phase into its figures."""

    def __init__(self) -> None:
        self.energy = EnergyTally()
        self.others: dict[int, GpuProcess] = {}
        self.throttle_reasons: set[str] | None = None
        self.lost: str | None = None
        self.hidden_sharing: str | None = None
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
        for other in sample.other_processes or ():
            self.others[other.pid] = other

        idle_watts = idle.power_watts if idle else None
        if idle and (why := idle.lost or idle.unknown.get("power_watts")):
            self._why_no_idle_power = why
        if idle and idle.other_processes:
            idle_watts, self._why_no_idle_power = None, _shared_with(idle.other_processes)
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
        usage = CardUsage(
            samples=self._samples,
            peak_subject_memory_source=source,
            energy_joules=energy.joules,
            energy_seconds=energy.seconds,
            idle_power_watts=self._idle_power.mean,
            idle_energy_joules=energy.idle_joules,
            unknown=unknown,
            **sampled,
        )
        return self._without_others(usage)

    def _without_others(self, usage: CardUsage) -> CardUsage:
        """A card's own meters cannot tell one program's part from another's."""
        why = _shared_with(self.others.values()) if self.others else self.hidden_sharing
        if why is None:
            return usage
        unknown = dict.fromkeys(_OF_THE_WHOLE_CARD, why)
        update: dict[str, Any] = {}
        if self.hidden_sharing and usage.peak_subject_memory_source == "device_over_idle":
            unknown["peak_subject_memory_bytes"] = self.hidden_sharing
            update["peak_subject_memory_source"] = None
        update |= dict.fromkeys(unknown) | {"unknown": usage.unknown | unknown}
        return usage.model_copy(update=update)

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


class GpuUsage:
    def __init__(self) -> None:
        self._tallies: dict[Phase, dict[str, CardTally]] = defaultdict(dict)
        self._idle: dict[str, GpuIdle] = {}
        self._cards: set[str] = set()
        self._cards_by_pass: dict[int | None, set[str]] = defaultdict(set)
        self._lost: dict[str, str] = {}
        self._segment: tuple[int | None, Phase | None] | None = None
        self._since_idle: dict[str, set[CardTally]] = defaultdict(set)  # of one sandbox, by card

    def add(self, stamp: Stamp, sample: GpuSample | GpuIdle | GpuRelease) -> None:
        self._cards.add(sample.card)
        if sample.lost:
            self._lost.setdefault(sample.card, sample.lost)
        if (stamp.pass_number, stamp.phase) != self._segment:
            self.end_segment()
            self._segment = (stamp.pass_number, stamp.phase)
        if sample.type == "gpu_idle":
            self._idle[sample.card] = sample
            self._cards_by_pass[stamp.pass_number].add(sample.card)
            self._since_idle[sample.card].clear()
        elif sample.type == "gpu_release":
            for tally in self._since_idle[sample.card]:
                tally.hidden_sharing = tally.hidden_sharing or why_not_alone(sample)
        elif stamp.phase is not None:
            tallies = self._tallies[stamp.phase]
            if sample.card not in tallies:
                tallies[sample.card] = CardTally()
            tallies[sample.card].add(stamp.monotonic_ns, sample, self._idle.get(sample.card))
            self._since_idle[sample.card].add(tallies[sample.card])

    def end_segment(self) -> None:
        """Mark a phase's end, so that no counter is differenced across the gap after it."""
        for tallies in self._tallies.values():
            for tally in tallies.values():
                tally.energy.end_segment()

    def summarize(self, leading: Phase = "measure") -> GpuSummary:
        phases = {
            phase: {card: tally.usage() for card, tally in tallies.items()}
            for phase, tallies in self._tallies.items()
        }
        measured = phases.get(leading, {})
        totals: dict[str, Any] = {}
        unknown = {}
        for headline, figure in _HEADLINES.items():
            if why := self._why_no_total(figure, leading, measured):
                unknown[headline] = why
            else:
                groups = (
                    self._used_together() if headline == "peak_gpu_memory_bytes" else [measured]
                )
                totals[headline] = max(
                    sum(getattr(measured[card], figure) for card in it) for it in groups
                )
        return GpuSummary(
            peak_gpu_memory_source=_source(measured) if "peak_gpu_memory_bytes" in totals else None,
            unknown=unknown,
            warnings=self._warnings(),
            phases=phases,
            **totals,
        )

    def _used_together(self) -> Iterable[Iterable[str]]:
        """On a cluster, each pass has the cards of its node, and peaks of two nodes do not add."""
        groups = self._cards_by_pass.values()
        return groups if self._cards == set().union(*groups) else [self._cards]

    def _why_no_total(
        self, figure: str, phase: Phase, measured: dict[str, CardUsage]
    ) -> str | None:
        """A total that left out a card, or part of the phase, would look right and be wrong."""
        if not self._cards:
            return "no GPU was sampled"
        for card in sorted(self._cards):
            if card not in measured:
                return f"{card} was not sampled in the {phase} phase"
            if lost := self._tallies[phase][card].lost:
                return f"{card} was lost ({lost})"
            if figure in measured[card].unknown:
                return f"{card}: {measured[card].unknown[figure]}"
        return None

    def _warnings(self) -> list[str]:
        warnings = [
            f"{card} was lost during the run ({error}). Look for Xid errors in `dmesg`."
            for card, error in self._lost.items()
        ]
        for card, tally in self._tallies.get("measure", {}).items():
            if reasons := _POWER_AND_HEAT.intersection(tally.throttle_reasons or ()):
                warnings.append(
                    f"{card} was throttled while measuring ({', '.join(sorted(reasons))}), so "
                    "latency may read high. Check its cooling and its power limit."
                )
            if tally.others:
                others = ", ".join(other.label for other in tally.others.values())
                warnings.append(
                    f"{card} was shared with {others} while measuring, so its device figures "
                    "and energy are null, and latency may read high. Rerun on a free card."
                )
        return warnings


def _shared_with(others: Iterable[GpuProcess]) -> str:
    return f"it was shared with {', '.join(other.label for other in others)}"


def _source(measured: dict[str, CardUsage]) -> GpuMemorySource:
    """The total counts as per-process only if every card's figure is."""
    direct = all(usage.peak_subject_memory_source == "process" for usage in measured.values())
    return "process" if direct else "device_over_idle"
