"""An arm's samples as lines over time: few enough to draw, with every phase's peaks kept."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from trufflebench.record.events import Phase, Stamp
from trufflebench.record.gpu import GpuRelease, GpuSample
from trufflebench.record.samples import PhaseEnd, ProcessSample, Sample
from trufflebench.telemetry.card_proofs import why_not_alone

Quantity = Literal["memory_bytes", "rss_bytes", "subject_memory_bytes", "power_watts"]
Point = tuple[float, float | None]  # seconds, and a reading or None where it is unknown

_BUCKETS = 600  # for one line, shared equally by its phases so that a short one keeps its detail


class Signal(NamedTuple):
    quantity: Quantity
    card: str | None = None


@dataclass
class PhaseSpan:
    """One phase of one pass."""

    phase: Phase
    start: float
    end: float
    pass_number: int | None = None
    points: dict[Signal, list[Point]] = field(default_factory=lambda: defaultdict(list))


@dataclass
class Timeline:
    """Phases lie end to end, since other arms ran between them."""

    spans: list[PhaseSpan] = field(default_factory=list)
    unknown: dict[Quantity, str] = field(default_factory=dict)
    over_idle: bool = False  # whether any GPU memory is the card's rise, and not the subject's own

    def discard(self, signal: Signal, pass_number: int | None, why: str) -> None:
        self.unknown.setdefault(signal.quantity, why)
        for span in self.spans:
            if span.pass_number == pass_number:
                span.points.pop(signal, None)

    def lines(self, quantity: Quantity) -> dict[str | None, list[Point]]:
        """A line for each card that has any reading. It has a gap between phases."""
        buckets = max(1, _BUCKETS // max(1, len(self.spans)))
        lines: dict[str | None, list[Point]] = defaultdict(list)
        for span in self.spans:
            for line, points in span.points.items():
                if line.quantity == quantity:
                    lines[line.card] += [*thin(points, buckets), (span.end, None)]
        return {
            card: points
            for card, points in lines.items()
            if any(value is not None for _, value in points)
        }


def lay_out(samples: Iterable[tuple[Stamp, Sample]]) -> Timeline:
    timeline = Timeline()
    place, began_ns = None, 0
    for stamp, sample in samples:
        if isinstance(sample, GpuRelease) and (why := why_not_alone(sample)):
            timeline.discard(Signal("subject_memory_bytes", sample.card), stamp.pass_number, why)
        if stamp.phase is None:
            continue
        if (stamp.pass_number, stamp.phase) != place:
            place, began_ns = (stamp.pass_number, stamp.phase), stamp.monotonic_ns
            start = timeline.spans[-1].end if timeline.spans else 0.0
            timeline.spans.append(PhaseSpan(stamp.phase, start, start, stamp.pass_number))
        span = timeline.spans[-1]
        span.end = span.start + (stamp.monotonic_ns - began_ns) / 1e9
        if isinstance(sample, GpuSample) and sample.subject_memory_source == "device_over_idle":
            timeline.over_idle = True
        for line, value, why_unknown in _readings(sample):
            span.points[line].append((span.end, value))
            if why_unknown:
                timeline.unknown.setdefault(line.quantity, why_unknown)
    return timeline


def thin(points: Sequence[Point], buckets: int) -> list[Point]:
    """Keeps each bucket's lowest and highest reading, and a gap if it has one."""
    size = -(-len(points) // buckets)
    if size <= 2:
        return list(points)
    kept = {0, len(points) - 1}
    for first in range(0, len(points), size):
        bucket = list(enumerate(points[first : first + size], start=first))
        if known := [(value, index) for index, (_, value) in bucket if value is not None]:
            kept |= {min(known)[1], max(known)[1]}
        kept.update([index for index, (_, value) in bucket if value is None][:1])
    return [points[index] for index in sorted(kept)]


def _readings(sample: Sample) -> Iterator[tuple[Signal, float | None, str | None]]:
    match sample:
        case ProcessSample():
            yield Signal("memory_bytes"), sample.memory_bytes, None
            if sample.memory_bytes is None:
                yield Signal("rss_bytes"), sample.rss_bytes, None
        case PhaseEnd():
            unknown = sample.unknown
            if why := unknown.get("peak_memory_bytes") or unknown.get("peak_rss_bytes"):
                yield Signal("memory_bytes"), None, why
        case GpuSample():
            for line, value in (
                (Signal("subject_memory_bytes", sample.card), sample.subject_memory_bytes),
                (Signal("power_watts", sample.card), sample.power_watts),
            ):
                why = sample.lost or sample.unknown.get(line.quantity)
                if value is not None or why:  # otherwise it was not read this time
                    yield line, value, why if value is None else None
