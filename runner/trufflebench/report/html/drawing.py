"""What a chart holds, and where that lies on its plot. templates/chart.html makes it into SVG.

The charting libraries for browsers are larger than all the rest of a report.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from trufflebench.report.html.timeline import Point

SIZE = 1000  # of the square in which lines are drawn. The page stretches it over the plot.
_MOST_TICKS = 6

Range = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    title: str
    high: float
    low: float = 0
    is_share: bool = False
    labels: Sequence[tuple[float, str]] = ()  # in place of round numbers

    def place(self, value: float) -> float:
        """From 0 to 1."""
        return (value - self.low) / (self.high - self.low or 1)

    def ticks(self) -> Sequence[tuple[float, str]]:
        if self.labels:
            return self.labels
        least = (self.high - self.low or 1) / _MOST_TICKS
        power = math.floor(math.log10(least))
        step = next(size for it in (1, 2, 5, 10) if (size := it * 10.0**power) >= least)
        digits = max(0, -math.floor(math.log10(step)) - 2 * self.is_share)
        steps = range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)
        return [
            (it * step, f"{it * step:,.{digits}{'%' if self.is_share else 'f'}}") for it in steps
        ]


class Line(NamedTuple):
    name: str  # for the legend, unless it is blank
    colour: str
    points: Sequence[Point]  # a None breaks the line
    is_steps: bool = False
    is_dashed: bool = False


class Dot(NamedTuple):
    tip: str
    colour: str
    x: float
    y: float
    x_range: Range | None = None
    y_range: Range | None = None
    is_faint: bool = False


class Band(NamedTuple):
    name: str
    colour: str
    spans: Sequence[Range]


@dataclass(frozen=True)
class Chart:
    """With no line and no dot only the notes are shown, and they say why."""

    title: str
    x: Axis = Axis("", 1)
    y: Axis = Axis("", 1)
    lines: Sequence[Line] = ()
    dots: Sequence[Dot] = ()
    bands: Sequence[Band] = ()
    notes: list[str] = field(default_factory=list)

    def across(self, x: float) -> str:
        return f"{self.x.place(x):.2%}"

    def down(self, y: float) -> str:
        return f"{1 - self.y.place(y):.2%}"

    def path_of(self, line: Line) -> str:
        stretches = groupby(line.points, key=lambda it: it[1] is not None)
        return "".join(
            "".join(self._moves(list(points), line.is_steps))
            for known, points in stretches
            if known
        )

    def outline_of(self, band: Band) -> str:
        ends = ((self._x(start), self._x(end)) for start, end in band.spans)
        return "".join(f"M{start} 0V{SIZE}H{end}V0z" for start, end in ends if end > start)

    def _moves(self, points: Sequence[Point], is_steps: bool) -> Iterator[str]:
        placed = ((self._x(x), round(SIZE * (1 - self.y.place(y or 0)))) for x, y in points)
        first, *rest = (it for it, _ in groupby(placed))
        yield "M{} {}h0".format(*first)  # so that a lone reading shows as a dot
        yield from (f"H{x}V{y}" if is_steps else f"L{x} {y}" for x, y in rest)

    def _x(self, x: float) -> int:
        return round(SIZE * self.x.place(x))
