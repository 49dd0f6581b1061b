"""Recall as a function of the tokens spent on a task."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from trufflebench.report.comparison_wording import counted
from trufflebench.report.html.charts import Chart, axis, line
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.html.text import chart_text
from trufflebench.report.html.timeline import Point, thin
from trufflebench.report.presentation import Presentations
from trufflebench.scoring.search_summary import SearchRow

_COUNTS = {"label_overlap_count": "Labels seen in part", "source_evidenced": "Labels evidenced"}
_BUCKETS = 200


def recall_charts(arms: Sequence[StoredArm], presentations: Presentations) -> list[Chart]:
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
        charts += [_chart(f"{title} ({scope})", count, alike) for count, title in _COUNTS.items()]
    return charts


def recall_curve(rows: Sequence[SearchRow], count: str) -> list[Point]:
    """The mean share of a task's labels delivered, had every task been cut off at x tokens."""
    gains: dict[int, float] = defaultdict(float, {0: 0.0})
    for row in rows:
        reached = 0
        for step in row.evidence:
            if step.emitted_tokens is not None and getattr(step, count) > reached:
                gains[step.emitted_tokens] += (getattr(step, count) - reached) / row.relevant_total
                reached = getattr(step, count)
    # The line ends at the tokens of the most expensive task.
    gains[max(row.usage.emitted_tokens_lower_bound if row.usage else 0 for row in rows)] += 0
    budgets = sorted(gains)
    totals = accumulate(gains[budget] for budget in budgets)
    return [(budget, total / len(rows)) for budget, total in zip(budgets, totals, strict=True)]


def _chart(
    title: str, count: str, graded: Sequence[tuple[StoredArm, Sequence[SearchRow]]]
) -> Chart:
    traces, notes = [], []
    for arm, rows in graded:
        if any(row.usage and row.usage.tokenizer is None for row in rows):
            notes.append(f"{arm.name}: unknown, since the run counted no tokens.")
            continue
        if censored := sum(any(it.emitted_tokens is None for it in row.evidence) for row in rows):
            notes.append(
                f"{arm.name}: a lower bound. In {censored} of {len(rows)} tasks, "
                "evidence came after a reply that has no token count."
            )
        traces.append(
            line(
                thin(recall_curve(rows, count), _BUCKETS),
                name=chart_text(arm.name),
                line={"color": arm.colour, "shape": "hv"},
                hovertemplate="%{y:.1%} within %{x:,} tokens",
            )
        )
    layout = {
        "xaxis": axis("tokens spent on a task"),
        "yaxis": axis("mean share of labels", range=[0, 1.03], tickformat=".0%", fixedrange=True),
        "showlegend": True,
    }
    return Chart(title, traces, layout, notes)
