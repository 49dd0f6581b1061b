"""How long searches took, as cumulative distributions with their gates."""

from collections.abc import Sequence

from trufflebench.report.html.charts import Chart, Json, axis, line
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.html.text import chart_text
from trufflebench.report.html.timeline import thin

_BUCKETS = 200
_GATE_COLOUR = "#d6453d"
_GATE_REACH = 3  # times the slowest request


def time_chart(
    title: str, times: Sequence[tuple[StoredArm, Sequence[float]]], limits: set[float | None]
) -> Chart:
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
    return Chart(title, traces and traces + gates, layout, notes)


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
    """A vertical line up to 95%. A distribution that passes above its top meets the gate."""
    return line(
        [(1000 * limit, 0), (1000 * limit, 0.95)],
        showlegend=False,
        line={"color": _GATE_COLOUR, "dash": "dash", "width": 1.5},
        hoverinfo="skip",
    )
