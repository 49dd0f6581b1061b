"""The charts that set arms side by side."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import TypeVar

from trufflebench.report.comparison_wording import counted
from trufflebench.report.html.drawing import Axis, Chart, Dot, Line
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.html.timeline import Point, thin
from trufflebench.report.presentation import Presentations
from trufflebench.report.ranking_wording import cost_note, score_text
from trufflebench.scoring.search_summary import SearchRow
from trufflebench.verdicts.ranking import FEW_ARMS, RankedCost, Ranking

_Data = TypeVar("_Data")
_COUNTS = {"label_overlap_count": "Labels seen in part", "label_coverage": "Label coverage"}
_BUCKETS = 200
_GATE_COLOUR = "#d6453d"
_GATE_REACH = 3  # times the slowest request
_FRONT_COLOUR = "#8a8f98"


def pareto_charts(ranking: Ranking, arms: Sequence[StoredArm]) -> list[Chart]:
    """Quality against each cost, with a dot for each arm and a line through the front."""
    colours = {arm.name: arm.colour for arm in arms}
    return [_pareto_chart(ranking, cost, colours) for cost in ranking.costs]


def _pareto_chart(ranking: Ranking, cost: RankedCost, colours: dict[str, str]) -> Chart:
    drawn = [(arm, cost.of[arm.name]) for arm in ranking.arms if arm.name in cost.of]
    dots = [
        Dot(
            f"{arm.name}: {score_text(arm)} for {spent.text}",
            colours[arm.name],
            *(spent.value, arm.mean, spent.interval, arm.interval),
            is_faint=bool(cost.front) and arm.name not in cost.front,
        )
        for arm, spent in reversed(drawn)
    ]
    dots.sort(key=lambda it: not it.is_faint)  # the last is on top
    front = sorted((spent.value, arm.mean) for arm, spent in drawn if arm.name in cost.front)
    dearest = max(max((it.x, *(it.x_range or ()))) for it in dots)
    scores = [end for it in dots for end in (it.y, *(it.y_range or ()))]
    margin = 0.03 * ranking.score.full_marks
    return Chart(
        cost.title + (f" against {ranking.title}" if ranking.label else ""),
        Axis(cost.unit, 1.05 * dearest),
        Axis(ranking.score.title, max(scores) + margin, max(0, min(scores) - margin)),
        [Line("", _FRONT_COLOUR, front, is_steps=True, is_dashed=True)] if front[1:] else [],
        dots,
        notes=[cost_note(ranking, cost)],
    )


def _leading(
    lines: Sequence[tuple[StoredArm, _Data]],
) -> tuple[list[tuple[StoredArm, _Data]], list[str]]:
    """Dozens of lines could not be told apart. Gives those to draw, and a note on the rest."""
    if len(lines) <= FEW_ARMS:
        return list(lines), []
    best = sorted(lines[1:], key=lambda it: it[0].place)[: FEW_ARMS - 1]
    return [lines[0], *best], [f"Only {lines[0][0].name} and the {len(best)} best are drawn."]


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
    lines, (graded, notes) = [], _leading(graded)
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
        points = thin(_recall_curve(rows, count), _BUCKETS)
        lines.append(Line(arm.name, arm.colour, points, is_steps=True))
    counts = "labelled bytes" if count == "label_coverage" else "labels"
    x = Axis("tokens spent on a task", max((it.points[-1][0] for it in lines), default=1))
    return Chart(title, x, Axis(f"mean share of {counts}", 1, is_share=True), lines, notes=notes)


def time_chart(
    title: str, times: Sequence[tuple[StoredArm, Sequence[float]]], limits: set[float | None]
) -> Chart:
    """How long searches took, as cumulative distributions with their gates."""
    times, notes = _leading(times)
    lines = [_distribution(arm, seconds) for arm, seconds in times if seconds]
    notes += [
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
    x, y = Axis("milliseconds", 1050 * reach), Axis("requests answered", 1, is_share=True)
    return Chart(title, x, y, lines and lines + gates, notes=notes)


def _distribution(arm: StoredArm, seconds: Sequence[float]) -> Line:
    ordered = sorted(seconds)
    shares = [(1000 * it, rank / len(ordered)) for rank, it in enumerate(ordered, start=1)]
    return Line(arm.name, arm.colour, thin([(shares[0][0], 0), *shares], _BUCKETS), is_steps=True)


def _gate(limit: float) -> Line:
    """A vertical line up to 95%. A distribution that passes above its top meets the gate."""
    return Line("", _GATE_COLOUR, [(1000 * limit, 0), (1000 * limit, 0.95)], is_dashed=True)
