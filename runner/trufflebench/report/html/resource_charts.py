"""Memory and power over time, with the phases behind them."""

from collections.abc import Sequence
from typing import NamedTuple

from trufflebench.record.events import Phase
from trufflebench.report.html.drawing import Axis, Band, Chart, Line, Range
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.html.timeline import Point, Quantity, Timeline
from trufflebench.report.presentation import MEBIBYTES, Unit


class _Plotted(NamedTuple):
    title: str
    quantity: Quantity
    unit: Unit


_MEMORY = _Plotted("Resident memory", "memory_bytes", MEBIBYTES)
_SUMMED_RSS = _Plotted("RSS, summed over processes", "rss_bytes", MEBIBYTES)
_GPU_READINGS = (
    _Plotted("GPU memory", "subject_memory_bytes", MEBIBYTES),
    _Plotted("GPU power, of the whole card", "power_watts", Unit("W")),
)
_PHASE_COLOURS: dict[Phase, str] = {
    "index": "rgba(138,143,152,0.22)",
    "prepare": "rgba(150,110,200,0.16)",
    "warmup": "rgba(230,190,60,0.2)",
    "measure": "rgba(70,160,150,0.11)",
    "trial": "rgba(80,130,220,0.11)",
}
_CLOCKS = ((7200, "hours", 3600), (300, "minutes", 60), (0, "seconds", 1))  # from, name, seconds


def resource_charts(arms: Sequence[StoredArm]) -> dict[str, list[Chart]]:
    """For each reading a chart for each arm, all on one scale."""
    sampled = [arm for arm in arms if arm.timeline]
    on_gpu = [arm for arm in sampled if arm.uses_gpu]
    only_rss = [arm for arm in sampled if _has_only_rss(arm.timeline or Timeline())]
    counted_once = [arm for arm in sampled if not any(arm is it for it in only_rss)]
    wanted = [
        (_MEMORY, counted_once),
        (_SUMMED_RSS, only_rss),
        *((reading, on_gpu) for reading in _GPU_READINGS),
    ]
    return {reading.title: _charts(reading, chosen) for reading, chosen in wanted if chosen}


def _has_only_rss(timeline: Timeline) -> bool:
    """As in a run of 0.1.0."""
    return bool(timeline.lines("rss_bytes")) and not timeline.lines("memory_bytes")


def _charts(reading: _Plotted, arms: Sequence[StoredArm]) -> list[Chart]:
    timelines = [arm.timeline or Timeline() for arm in arms]
    lines = [timeline.lines(reading.quantity) for timeline in timelines]
    highest = max(
        (value or 0 for cards in lines for points in cards.values() for _, value in points),
        default=0,
    )
    return [
        _chart(reading, arm, timeline, cards, highest * reading.unit.scale)
        for arm, timeline, cards in zip(arms, timelines, lines, strict=True)
    ]


def _chart(
    reading: _Plotted,
    arm: StoredArm,
    timeline: Timeline,
    cards: dict[str | None, list[Point]],
    highest: float,
) -> Chart:
    title = arm.name if arm.is_ok else f"{arm.name} ({arm.status})"
    why = timeline.unknown.get(reading.quantity)
    if not cards:
        return Chart(title, notes=[f"Unknown: {why or 'there is no sample'}."])
    end = timeline.spans[-1].end
    clock, per_unit = next((name, seconds) for least, name, seconds in _CLOCKS if end >= least)
    lines = [
        Line(
            (card or "")[:12] if len(cards) > 1 else "",
            arm.colour,
            [(at / per_unit, value and value * reading.unit.scale) for at, value in points],
            is_dashed=number > 0,
        )
        for number, (card, points) in enumerate(cards.items())
    ]
    notes = [f"Unknown in the gaps: {why}."] if why else []
    if timeline.over_idle and reading.quantity == "subject_memory_bytes":
        notes.append("This is how far the whole card's memory rose over idle.")
    x, y = Axis(clock, end / per_unit), Axis(reading.unit.name, 1.08 * highest)
    return Chart(title, x, y, lines, bands=_bands(timeline, per_unit), notes=notes)


def _bands(timeline: Timeline, per_unit: float) -> list[Band]:
    spans: dict[Phase, list[Range]] = {}
    for span in timeline.spans:
        spans.setdefault(span.phase, []).append((span.start / per_unit, span.end / per_unit))
    return [Band(phase, _PHASE_COLOURS[phase], it) for phase, it in spans.items()]
