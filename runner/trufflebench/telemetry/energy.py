"""A card's energy from its counter, and the checks that say whether the counter can be trusted."""

from dataclasses import dataclass

from trufflebench.record.gpu import (
    GpuSample,
)

# An arm's figures that rest on the counter.
ENERGY_FIGURES = ("gpu_energy_joules", "gpu_idle_energy_joules", "gpu_joules_per_query")

# The counter can move as seldom as every 0.1 s, so a segment this long is right to about 10%.
SHORTEST_MEAN_SEGMENT_SECONDS = 1.0
# How far the counter may lie from power times time. Ten readings a second miss bursts of power.
_ENERGY_TOLERANCE = 0.25
_POWER_LAG_SECONDS = 1  # some drivers give the mean power of the last second
_LONGEST_STANDSTILL_SECONDS = 1.0


@dataclass
class _CounterSpan:
    first_ns: int
    last_ns: int
    first_millijoules: int
    last_millijoules: int
    idle_watts: float | None
    moved_ns: int  # when the counter last rose
    last_watts: float | None = None

    @property
    def seconds(self) -> float:
        return (self.last_ns - self.first_ns) / 1e9


@dataclass(frozen=True)
class Energy:
    joules: float | None = None
    seconds: float | None = None
    idle_joules: float | None = None
    why_unknown: str | None = None


class EnergyTally:
    """A card's energy during a phase, from its counter, over segments with gaps between them."""

    def __init__(self) -> None:
        self._segments: list[_CounterSpan] = []
        self._open: _CounterSpan | None = None
        self._spoiled: str | None = None
        self._unread: str | None = None  # why the latest sample has no counter
        # Over the steps that have a reading of power at both ends.
        self._joules_by_power = self._joules_by_counter = self._compared_seconds = 0.0

    def add(self, monotonic_ns: int, sample: GpuSample, idle_watts: float | None) -> None:
        counter = sample.energy_millijoules
        if counter is None:
            cause = sample.lost or sample.unknown.get("energy_millijoules", "not sampled")
            self._unread = f"the energy counter cannot be read ({cause})"
            # The counter bridges a missed reading within a segment, but not one at either end.
            if self._open is None:
                self._spoiled = self._spoiled or self._unread
            return
        self._unread = None
        if self._open is None:
            self._open = _CounterSpan(
                monotonic_ns, monotonic_ns, counter, counter, idle_watts, monotonic_ns
            )
            self._segments.append(self._open)
        if counter < self._open.last_millijoules:
            self._spoiled = "the energy counter ran backwards, as when the driver is reloaded"
        span = self._open
        has_settled = span.seconds >= _POWER_LAG_SECONDS
        if has_settled and span.last_watts is not None and sample.power_watts is not None:
            seconds = (monotonic_ns - span.last_ns) / 1e9
            self._compared_seconds += seconds
            self._joules_by_power += (span.last_watts + sample.power_watts) / 2 * seconds
            self._joules_by_counter += (counter - span.last_millijoules) / 1000
        if counter > span.last_millijoules:
            span.moved_ns = monotonic_ns
        span.last_ns, span.last_millijoules = monotonic_ns, counter
        span.last_watts = sample.power_watts

    def end_segment(self) -> None:
        self._spoiled = self._spoiled or self._unread
        self._open = None

    def total(self) -> Energy:
        if why := self._spoiled or self._unread:
            return Energy(why_unknown=why)
        seconds = sum(each.seconds for each in self._segments)
        mean_seconds = seconds / len(self._segments)
        if mean_seconds < SHORTEST_MEAN_SEGMENT_SECONDS:
            return Energy(
                why_unknown=f"the phase ran for {mean_seconds:.2f} s at a time, and the energy "
                f"counter needs {SHORTEST_MEAN_SEGMENT_SECONDS:g} s"
            )
        used = sum(each.last_millijoules - each.first_millijoules for each in self._segments)
        if used == 0:
            return Energy(why_unknown="the energy counter did not move")
        if why := self._disagreement():
            return Energy(why_unknown=why)
        return Energy(used / 1000, seconds, self._idle_joules())

    def _disagreement(self) -> str | None:
        still = max(each.last_ns - each.moved_ns for each in self._segments) / 1e9
        if still > _LONGEST_STANDSTILL_SECONDS:
            return f"the energy counter stood still for the last {still:.1f} s of a phase"
        counted, expected = self._joules_by_counter, self._joules_by_power
        is_enough = self._compared_seconds >= _POWER_LAG_SECONDS
        if is_enough and abs(counted - expected) > _ENERGY_TOLERANCE * expected:
            return (
                f"the energy counter gives {counted:,.0f} J, "
                f"but power times time is {expected:,.0f} J"
            )
        return None

    def _idle_joules(self) -> float | None:
        joules = 0.0
        for segment in self._segments:
            if segment.idle_watts is None:
                return None
            joules += segment.idle_watts * segment.seconds
        return joules
