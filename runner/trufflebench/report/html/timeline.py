"""An arm's samples as lines over time: few enough to draw, with every phase's peaks kept."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from trufflebench.record.events import Phase, Stamp
from trufflebench.record.samples import Sample
from trufflebench.telemetry.card_proofs import why_not_alone

Quantity = Literal["memory_bytes", "rss_bytes", "subject_memory_bytes", "power_watts"]
Signal = tuple[Quantity, str | None]  # with its card
Point = tuple[float, float | None]  # seconds, and a reading or None where it is unknown

_BUCKETS = 600  # for one line, shared equally by its phases so that a short one keeps its detail
_MOST_HELD = 20_000  # points of one line in one phase


@dataclass
class PhaseSpan:
    """One phase of one pass."""

    phase: Phase
    start: float
    end: float
    pass_number: int | None
    began_ns: int
    points: dict[Signal, list[Point]] = field(default_factory=lambda: defaultdict(list))


@dataclass
class Timeline:
    """Phases lie end to end, since other arms ran between them."""

    spans: list[PhaseSpan] = field(default_factory=list)
    unknown: dict[Quantity, str] = field(default_factory=dict)
    over_idle: bool = False  # whether any GPU memory is the card's rise, and not the subject's own

    def following(self, samples: Iterable[tuple[Stamp, Sample]]) -> Iterator[tuple[Stamp, Sample]]:
        """The same samples, each of which is added as it passes."""
        for it in samples:
            self.add(*it)
            yield it

    def add(self, stamp: Stamp, sample: Sample) -> None:
        if sample.type == "gpu_release" and (why := why_not_alone(sample)):
            self._discard(("subject_memory_bytes", sample.card), stamp.pass_number, why)
        if stamp.phase is None:
            return
        span = self.spans[-1] if self.spans else None
        if not span or span.phase != stamp.phase or span.pass_number != stamp.pass_number:
            start = span.end if span else 0.0
            span = PhaseSpan(stamp.phase, start, start, stamp.pass_number, stamp.monotonic_ns)
            self.spans.append(span)
        span.end = span.start + (stamp.monotonic_ns - span.began_ns) / 1e9
        if sample.type == "gpu" and sample.subject_memory_source == "device_over_idle":
            self.over_idle = True
        for signal, value, why_unknown in _readings(sample):
            points = span.points[signal]
            points.append((span.end, value))
            if len(points) > _MOST_HELD:
                points[:] = thin(points, _BUCKETS)
            if why_unknown:
                self.unknown.setdefault(signal[0], why_unknown)

    def _discard(self, signal: Signal, pass_number: int | None, why: str) -> None:
        self.unknown.setdefault(signal[0], why)
        for span in self.spans:
            if span.pass_number == pass_number:
                span.points.pop(signal, None)

    def lines(self, quantity: Quantity) -> dict[str | None, list[Point]]:
        """A line for each card that has any reading. It has a gap between phases."""
        buckets = max(1, _BUCKETS // max(1, len(self.spans)))
        lines: dict[str | None, list[Point]] = defaultdict(list)
        for span in self.spans:
            for (measured, card), points in span.points.items():
                if measured == quantity:
                    lines[card] += [*thin(points, buckets), (span.end, None)]
        return {
            card: points
            for card, points in lines.items()
            if any(value is not None for _, value in points)
        }


Timelines = dict[str, Timeline]  # by arm


def lay_out(samples: Iterable[tuple[Stamp, Sample]]) -> Timeline:
    timeline = Timeline()
    for stamp, sample in samples:
        timeline.add(stamp, sample)
    return timeline


def thin(points: Sequence[Point], buckets: int) -> list[Point]:
    """Keeps each bucket's lowest and highest reading, and a gap if it has one.

    Buckets are equally wide, so points may be thinned again after more were added.
    """
    if len(points) <= 2 * buckets:
        return list(points)
    places, values = [at for at, _ in points], [value for _, value in points]
    width = (places[-1] - places[0]) / buckets
    edges = [bisect_left(places, places[0] + it * width) for it in range(buckets)]
    kept = {0, len(points) - 1}
    for first, end in pairwise([*edges, len(points)]):
        bucket = values[first:end]
        known = [it for it in bucket if it is not None]
        wanted = [*((min(known), max(known)) if known else ()), *[None] * (known != bucket)]
        kept.update(first + bucket.index(it) for it in wanted)
    return [points[index] for index in sorted(kept)]


def _readings(sample: Sample) -> Iterator[tuple[Signal, float | None, str | None]]:
    if sample.type == "gpu":
        readings: tuple[tuple[Quantity, float | None], ...] = (
            ("subject_memory_bytes", sample.subject_memory_bytes),
            ("power_watts", sample.power_watts),
        )
        for quantity, value in readings:
            why = (sample.lost or sample.unknown.get(quantity)) if value is None else None
            if value is not None or why:  # otherwise it was not read this time
                yield (quantity, sample.card), value, why
    elif sample.type == "processes":
        yield ("memory_bytes", None), sample.memory_bytes, None
        if sample.memory_bytes is None:
            yield ("rss_bytes", None), sample.rss_bytes, None
    elif sample.type == "phase_end":
        why = sample.unknown.get("peak_memory_bytes") or sample.unknown.get("peak_rss_bytes")
        if why:
            yield ("memory_bytes", None), None, why
