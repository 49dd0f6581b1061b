"""The charts that set arms side by side. Each is Plotly's JSON, which assets/charts.js draws."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from trufflebench.report.comparison_wording import counted
from trufflebench.report.figures import comparison_table
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.html.text import chart_text
from trufflebench.report.html.timeline import Point, thin
from trufflebench.report.presentation import Presentations
from trufflebench.scoring.search_summary import SearchRow
from trufflebench.verdicts.comparison import Comparison, TableRow
from trufflebench.verdicts.metrics import Metric

Json = dict[str, Any]
_COUNTS = {"label_overlap_count": "Labels seen in part", "label_coverage": "Label coverage"}
_BUCKETS = 200
_GATE_COLOUR = "#d6453d"
_GATE_REACH = 3  # times the slowest request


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


def cost_charts(
    comparison: Comparison, arms: Sequence[StoredArm], presentations: Presentations
) -> list[Chart]:
    """Quality against each kind of cost, with a point for each arm."""
    scores = [
        metric
        for presentation in presentations
        for metric in presentation.scores
        if any(metric.name in arm.figures.means for arm in comparison.arms)
    ]
    if not scores:
        return []
    score = min(scores, key=lambda it: it.name != comparison.headline)
    scored = {n: arm for n, arm in enumerate(arms) if score.name in arm.compared.figures.means}
    if len(scored) < 2:
        return []
    rows = (row for section in comparison_table(comparison, presentations) for row in section)
    costs = [it for it in rows if it.group and any(it.values[n] is not None for n in scored)]
    measured = {it.group for it in costs if not it.is_stand_in}
    label = comparison.metric_labels.get(score.name)
    return [
        _cost_chart(score, label, cost, scored)
        for cost in costs
        if not (cost.is_stand_in and cost.group in measured)
    ]


def _cost_chart(
    score: Metric, label: str | None, cost: TableRow, arms: Mapping[int, StoredArm]
) -> Chart:
    """`arms` are keyed by their column in the table."""
    traces, notes = [], []
    for column, arm in arms.items():
        figures = arm.compared.figures
        if (spent := cost.values[column]) is None:
            notes.append(f"No figure for {arm.name}.")
            continue
        if cost.key in figures.lower_bounds:
            notes.append(f"That of {arm.name} is a lower bound.")
        traces.append(_point(arm, spent, figures.means[score.name], cost.unit))
    dearest = max(trace["x"][0] for trace in traces)
    layout = {
        "xaxis": axis(cost.unit, range=[0, 1.15 * dearest or 1]),
        "yaxis": axis(score.title, range=[0, 1.05 * score.full_marks]),
        "showlegend": False,
    }
    title = cost.title + (f" against {score.titled(label)}" if label else "")
    return Chart(title, traces, layout, notes)


def _point(arm: StoredArm, cost: float, score: float, unit: str) -> Json:
    return {
        "mode": "markers",
        "name": chart_text(arm.name),
        "x": [cost],
        "y": [score],
        "marker": {"color": arm.colour, "size": 12, "opacity": 0.85},
        "cliponaxis": False,
        "hovertemplate": f"%{{y:.3f}} for %{{x:,.1f}} {unit}",
    }


def recall_charts(arms: Sequence[StoredArm], presentations: Presentations) -> list[Chart]:
    """Recall as a function of the tokens spent on a task."""
    charts = []
    for presentation in presentations:
        graded = [(arm, rows) for arm in arms if (rows := arm.graded_rows(presentation.workload))]
        shared = (
            [it for it in graded[0][1] if all(it in rows for _, rows in graded)] if graded else []
        )
        if not shared:
            continue
        alike = [(arm, [rows[question] for question in shared]) for arm, rows in graded]
        scope = counted(len(shared), "task")
        if presentation.label:
            scope += f", {presentation.label}"
        charts += [
            _recall_chart(f"{title} ({scope})", count, alike) for count, title in _COUNTS.items()
        ]
    return charts


def _recall_curve(rows: Sequence[SearchRow], count: str) -> list[Point]:
    """The mean share of a task's labels delivered, had every task been cut off at x tokens."""
    gains: dict[int, float] = defaultdict(float, {0: 0.0})
    for row in rows:
        reached, whole = 0.0, 1 if count == "label_coverage" else row.relevant_total
        for step in row.evidence:
            if step.emitted_tokens is not None and getattr(step, count) > reached:
                gains[step.emitted_tokens] += (getattr(step, count) - reached) / whole
                reached = getattr(step, count)
    # The line ends at the tokens of the most expensive task.
    gains[max(row.usage.emitted_tokens_lower_bound if row.usage else 0 for row in rows)] += 0
    budgets = sorted(gains)
    totals = accumulate(gains[budget] for budget in budgets)
    return [(budget, total / len(rows)) for budget, total in zip(budgets, totals, strict=True)]


def _recall_chart(
    title: str, count: str, graded: Sequence[tuple[StoredArm, Sequence[SearchRow]]]
) -> Chart:
    traces, notes = [], []
    for arm, rows in graded:
        if any(row.usage and row.usage.tokenizer is None for row in rows):
            notes.append(f"{arm.name}: unknown, since the run counted no tokens.")
            continue
        if count == "label_coverage" and any(row.label_coverage is None for row in rows):
            notes.append(f"{arm.name}: unknown, until `trufflebench grade` has read its run again.")
            continue
        if censored := sum(any(it.emitted_tokens is None for it in row.evidence) for row in rows):
            notes.append(
                f"{arm.name}: a lower bound. In {censored} of {len(rows)} tasks, "
                "evidence came after a reply that has no token count."
            )
        traces.append(
            line(
                thin(_recall_curve(rows, count), _BUCKETS),
                name=chart_text(arm.name),
                line={"color": arm.colour, "shape": "hv"},
                hovertemplate="%{y:.1%} within %{x:,} tokens",
            )
        )
    counts = "labelled bytes" if count == "label_coverage" else "labels"
    layout = {
        "xaxis": axis("tokens spent on a task"),
        "yaxis": axis(
            f"mean share of {counts}", range=[0, 1.03], tickformat=".0%", fixedrange=True
        ),
        "showlegend": True,
    }
    return Chart(title, traces, layout, notes)


def time_chart(
    title: str, times: Sequence[tuple[StoredArm, Sequence[float]]], limits: set[float | None]
) -> Chart:
    """How long searches took, as cumulative distributions with their gates."""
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
