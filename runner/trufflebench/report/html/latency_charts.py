"""How long searches took, as cumulative distributions with their gates."""

from collections.abc import Sequence
from typing import NamedTuple

from trufflebench.report.html.figures import Figure, Json, axis, line
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.html.text import chart_text
from trufflebench.report.html.timeline import thin
from trufflebench.workloads.latency.summary import LatencySeries

_SERIES = {"serial": "Serial", "concurrent": "Concurrent", "first_seen": "First seen"}
_BUCKETS = 200
_GATE_COLOUR = "#d6453d"
_GATE_REACH = 3  # times the slowest request


class SeriesRow(NamedTuple):
    title: str
    arm: StoredArm
    series: LatencySeries


def latency_rows(arms: Sequence[StoredArm]) -> list[SeriesRow]:
    return [
        SeriesRow(title, arm, getattr(arm.summary.latency, name))
        for name, title in _SERIES.items()
        for arm in arms
        if arm.summary and arm.summary.latency
    ]


def latency_charts(arms: Sequence[StoredArm]) -> list[Figure]:
    """The latency workload's series, or else the searches that were made for the tasks."""
    if rows := latency_rows(arms):
        return [
            _chart(
                title,
                [(row.arm, row.series.ready.seconds) for row in rows if row.title == title],
                {row.series.p95_limit_seconds for row in rows if row.title == title},
            )
            for title in _SERIES.values()
        ]
    searches = [(arm, times) for arm in arms if (times := _task_searches(arm))]
    title = "Each task's search in round 1, if it worked or timed out"
    return [_chart(title, searches, set())] * bool(searches)


def _task_searches(arm: StoredArm) -> list[float]:
    rows = arm.summary.retrieval.tasks if arm.summary and arm.summary.retrieval else []
    timed = (row for row in rows if row.status != "unavailable" or row.search_timed_out)
    return [row.search_seconds for row in timed if row.search_seconds]


def _chart(
    title: str, times: Sequence[tuple[StoredArm, Sequence[float]]], limits: set[float | None]
) -> Figure:
    traces = [_distribution(arm, seconds) for arm, seconds in times if seconds]
    notes = [
        f"{arm.name} has no ready request of this kind." for arm, seconds in times if not seconds
    ]
    slowest = max((max(seconds) for _, seconds in times if seconds), default=0)
    reach, gates = slowest, []
    for limit in sorted(filter(None, limits)):
        where = "far to the right"  # to draw it would squeeze the distributions into a line
        if limit <= _GATE_REACH * slowest:
            where, reach = "dashed", max(reach, limit)
            gates.append(_gate(limit))
        notes.append(f"Gate: p95 within {1000 * limit:,g} ms ({where}).")
    layout = {
        "xaxis": axis("milliseconds", range=[0, 1050 * reach or 1]),
        "yaxis": axis("requests answered", range=[0, 1.03], tickformat=".0%", fixedrange=True),
        "showlegend": True,
    }
    return Figure(title, traces and traces + gates, layout, notes)


def _distribution(arm: StoredArm, seconds: Sequence[float]) -> Json:
    ordered = sorted(seconds)
    shares = [(1000 * it, rank / len(ordered)) for rank, it in enumerate(ordered, start=1)]
    return line(
        thin([(shares[0][0], 0), *shares], _BUCKETS),
        name=chart_text(arm.name),
        line={"color": arm.colour, "shape": "hv"},
        hovertemplate="%{y:.1%} within %{x:,.1f} ms",
    )


def _gate(limit: float) -> Json:
    """A distribution that passes above its top has 95% of its requests in time."""
    return line(
        [(1000 * limit, 0), (1000 * limit, 0.95)],
        showlegend=False,
        line={"color": _GATE_COLOUR, "dash": "dash", "width": 1.5},
        hoverinfo="skip",
    )
