"""Quality against each kind of cost, with a point for each arm."""

from collections.abc import Mapping, Sequence

from trufflebench.report.figures import comparison_table
from trufflebench.report.html.charts import Chart, Json, axis
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.html.text import chart_text
from trufflebench.report.presentation import Presentations
from trufflebench.verdicts.comparison import Comparison, TableRow
from trufflebench.verdicts.metrics import Metric


def cost_charts(
    comparison: Comparison, arms: Sequence[StoredArm], presentations: Presentations
) -> list[Chart]:
    scores = [
        metric
        for presentation in presentations
        for metric in presentation.scores
        if any(metric.name in arm.figures.means for arm in comparison.arms)
    ]
    if not scores:
        return []
    score = min(scores, key=lambda it: not it.is_default)
    scored = {n: arm for n, arm in enumerate(arms) if score.name in arm.compared.figures.means}
    if len(scored) < 2:
        return []
    rows = (row for section in comparison_table(comparison, presentations) for row in section)
    costs = [it for it in rows if it.group and any(it.values[n] is not None for n in scored)]
    measured = {it.group for it in costs if not it.is_stand_in}
    label = comparison.metric_labels.get(score.name)
    return [
        _chart(score, label, cost, scored)
        for cost in costs
        if not (cost.is_stand_in and cost.group in measured)
    ]


def _chart(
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
