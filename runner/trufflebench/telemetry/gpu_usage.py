"""An arm's GPU figures, as a pure function of its samples, read one at a time."""

from collections import defaultdict
from typing import Any

from trufflebench.record.events import Phase, Stamp
from trufflebench.record.gpu import CardUsage, GpuIdle, GpuMemorySource, GpuSample, GpuSummary
from trufflebench.telemetry.card_usage import CardTally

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


class GpuUsage:
    def __init__(self) -> None:
        self._tallies: dict[Phase, dict[str, CardTally]] = defaultdict(dict)
        self._idle: dict[str, GpuIdle] = {}
        self._cards: set[str] = set()
        self._lost: dict[str, str] = {}
        self._segment: tuple[int | None, Phase | None] | None = None

    def add(self, stamp: Stamp, sample: GpuSample | GpuIdle) -> None:
        self._cards.add(sample.card)
        if sample.lost:
            self._lost.setdefault(sample.card, sample.lost)
        if (stamp.pass_number, stamp.phase) != self._segment:
            self.end_segment()
            self._segment = (stamp.pass_number, stamp.phase)
        if isinstance(sample, GpuIdle):
            self._idle[sample.card] = sample
        elif stamp.phase is not None:
            tallies = self._tallies[stamp.phase]
            if sample.card not in tallies:
                tallies[sample.card] = CardTally()
            tallies[sample.card].add(stamp.monotonic_ns, sample, self._idle.get(sample.card))

    def end_segment(self) -> None:
        """Mark a phase's end, so that no counter is differenced across the gap after it."""
        for tallies in self._tallies.values():
            for tally in tallies.values():
                tally.energy.end_segment()

    def summarize(self) -> GpuSummary:
        phases = {
            phase: {card: tally.usage() for card, tally in tallies.items()}
            for phase, tallies in self._tallies.items()
        }
        measured = phases.get("measure", {})
        totals: dict[str, Any] = {}
        unknown = {}
        for headline, figure in _HEADLINES.items():
            if why := self._why_no_total(figure, measured):
                unknown[headline] = why
            else:
                totals[headline] = sum(getattr(usage, figure) for usage in measured.values())
        return GpuSummary(
            peak_gpu_memory_source=_source(measured) if "peak_gpu_memory_bytes" in totals else None,
            unknown=unknown,
            warnings=self._warnings(),
            phases=phases,
            **totals,
        )

    def _why_no_total(self, figure: str, measured: dict[str, CardUsage]) -> str | None:
        """A total that left out a card, or part of the phase, would look right and be wrong."""
        if not self._cards:
            return "no GPU was sampled"
        for card in sorted(self._cards):
            if card not in measured:
                return f"{card} was not sampled in the measure phase"
            if lost := self._tallies["measure"][card].lost:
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
                    "and energy are not the subject's alone. Rerun on a free card."
                )
        return warnings


def _source(measured: dict[str, CardUsage]) -> GpuMemorySource:
    """The total counts as per-process only if every card's figure is."""
    direct = all(usage.peak_subject_memory_source == "process" for usage in measured.values())
    return "process" if direct else "device_over_idle"
