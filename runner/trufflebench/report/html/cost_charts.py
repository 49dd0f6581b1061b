"""Quality against each kind of cost, with a point for each arm."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from trufflebench.report.comparison_wording import metric_title
from trufflebench.report.html.figures import Figure, Json, axis
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.html.text import chart_text
from trufflebench.verdicts.comparison import Figures
from trufflebench.verdicts.metrics import DEFAULT_GATE_METRIC, METRICS, Metric


class _Cost(NamedTuple):
    title: str
    unit: str
    read: Callable[[Figures], float | None]
    scale: float = 1
    metric: str | None = None


def _mean_cost(metric: Metric) -> _Cost:
    return _Cost(metric.title, "tokens", lambda it: it.means.get(metric.name), metric=metric.name)


_SERIAL = _Cost("Serial p50", "milliseconds", lambda it: it.serial_p50_seconds, 1000)
_SEARCH = _Cost("Search p50", "milliseconds", lambda it: it.search_p50_seconds, 1000)
_RESOURCES = (
    _Cost("Peak memory", "MiB", lambda it: it.peak_rss_bytes, 2**-20),
    _Cost("Peak GPU memory", "MiB", lambda it: it.peak_gpu_memory_bytes, 2**-20),
    _Cost("GPU energy per query", "joules", lambda it: it.gpu_joules_per_query),
)


def cost_charts(arms: Sequence[StoredArm], labels: Mapping[str, str]) -> list[Figure]:
    scores = [
        metric
        for metric in sorted(METRICS.values(), key=lambda it: it.name != DEFAULT_GATE_METRIC)
        if metric.kind == "score" and any(metric.name in it.compared.figures.means for it in arms)
    ]
    scored = [arm for arm in arms if scores and scores[0].name in arm.compared.figures.means]
    if len(scored) < 2:
        return []

    def is_known(cost: _Cost) -> bool:
        return any(cost.read(arm.compared.figures) is not None for arm in scored)

    tokens = [_mean_cost(metric) for metric in METRICS.values() if metric.kind == "cost"]
    costs = [*tokens, _SERIAL if is_known(_SERIAL) else _SEARCH, *_RESOURCES]
    return [_chart(scores[0], cost, scored, labels) for cost in filter(is_known, costs)]


def _chart(
    score: Metric, cost: _Cost, arms: Sequence[StoredArm], labels: Mapping[str, str]
) -> Figure:
    traces, notes = [], []
    for arm in arms:
        figures = arm.compared.figures
        if (spent := cost.read(figures)) is None:
            notes.append(f"No figure for {arm.name}.")
            continue
        if cost.metric in figures.lower_bounds:
            notes.append(f"That of {arm.name} is a lower bound.")
        traces.append(_point(arm, spent * cost.scale, figures.means[score.name], cost.unit))
    dearest = max(trace["x"][0] for trace in traces)
    layout = {
        "xaxis": axis(cost.unit, range=[0, 1.15 * dearest or 1]),
        "yaxis": axis(score.title, range=[0, 1.05 * score.full_marks]),
        "showlegend": False,
    }
    title = metric_title(cost.metric, labels) if cost.metric else cost.title
    if score.name in labels:
        title += f" against {metric_title(score.name, labels)}"
    return Figure(title, traces, layout, notes)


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
