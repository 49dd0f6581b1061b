"""A card's energy during a phase, from its counter, over segments with gaps between them."""

from dataclasses import dataclass

from trufflebench.record.gpu import GpuSample

# The counter can move as seldom as every 0.1 s, so a segment this long is right to about 10%.
SHORTEST_MEAN_SEGMENT_SECONDS = 1.0


@dataclass
class _Segment:
    first_ns: int
    last_ns: int
    first_millijoules: int
    last_millijoules: int
    idle_watts: float | None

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
    def __init__(self) -> None:
        self._segments: list[_Segment] = []
        self._open: _Segment | None = None
        self._spoiled: str | None = None
        self._unread: str | None = None  # why the latest sample has no counter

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
            self._open = _Segment(monotonic_ns, monotonic_ns, counter, counter, idle_watts)
            self._segments.append(self._open)
        if counter < self._open.last_millijoules:
            self._spoiled = "the energy counter ran backwards, as when the driver is reloaded"
        self._open.last_ns, self._open.last_millijoules = monotonic_ns, counter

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
        return Energy(used / 1000, seconds, self._idle_joules())

    def _idle_joules(self) -> float | None:
        joules = 0.0
        for segment in self._segments:
            if segment.idle_watts is None:
                return None
            joules += segment.idle_watts * segment.seconds
        return joules
