"""What all charts share. A chart is Plotly's JSON, drawn in the browser by assets/charts.js."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

# Okabe and Ito's, which stay apart in the common kinds of colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8a8f98", "#b5a300")


@dataclass(frozen=True)
class Chart:
    """Without traces only the notes are shown, and they say why."""

    title: str
    traces: list[Json]
    layout: Json
    notes: list[str] = field(default_factory=list)


def axis(title: str, **settings: Any) -> Json:
    return {"title": {"text": title}, "rangemode": "tozero", **settings}


def line(points: Iterable[tuple[float, float | None]], **settings: Any) -> Json:
    """A None breaks the line."""
    rounded = [(round(x, 3), y if y is None else round(y, 4)) for x, y in points]
    return {
        "mode": "lines",
        "x": [x for x, _ in rounded],
        "y": [y for _, y in rounded],
        **settings,
    }
