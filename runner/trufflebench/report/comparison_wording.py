"""What a comparison says, as plain text. Each output escapes it in its own way."""

import math
from collections import defaultdict
from collections.abc import Iterator

from trufflebench.analysis.metrics import METRICS, Metric
from trufflebench.formats.comparison import Comparison, MetricComparison, TaskChange

VERDICT_COLUMNS = ("Metric", "Difference", "95% interval", "p", "Adjusted p", "Verdict")
_CHANGES_LISTED = 12


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def heading(comparison: Comparison) -> str:
    facts = [counted(comparison.tasks, "task")] if comparison.tasks else []
    facts.append(f"{comparison.split} split")
    if len(comparison.arms) > 1:
        facts.append(f"baseline {comparison.baseline}")
    return ", ".join(facts) + (" (DRIFT: not like with like)" if comparison.drift else "")


def metric_title(name: str) -> str:
    metric = METRICS[name]
    return f"{metric.title} ({metric.label})" if metric.label else metric.title


def verdict_cells(row: MetricComparison) -> tuple[str, ...]:
    """One cell for each of VERDICT_COLUMNS."""
    return (
        metric_title(row.metric),
        difference_text(row),
        interval_text(row),
        _probability(row.p_value),
        _probability(row.p_adjusted),
        verdict_text(row),
    )


def difference_text(row: MetricComparison) -> str:
    return _signed(METRICS[row.metric], row.difference)


def interval_text(row: MetricComparison) -> str:
    if row.interval == (None, None):
        return "unbounded"
    metric = METRICS[row.metric]
    return " to ".join("unbounded" if end is None else _signed(metric, end) for end in row.interval)


def verdict_text(row: MetricComparison) -> str:
    if row.verdict != "cannot_tell":
        return row.verdict
    metric = METRICS[row.metric]
    unit = "round" if metric.kind == "timing" else "task"
    advice = []
    if too_few := row.n < row.n_for_any_verdict:
        advice.append(f"a verdict needs {counted(row.n_for_any_verdict, unit)}, not {row.n}")
    # A score's count has a floor that holds without data. Any other rests on the spread alone.
    if row.n_needed and row.detectable_difference and (metric.kind == "score" or not too_few):
        size = _signed(metric, row.detectable_difference).removeprefix("+")
        size = size.rstrip("0").rstrip(".") if metric.kind == "score" else size
        enough = "suffice to" if row.n_needed <= row.n else "would"
        advice.append(f"{counted(row.n_needed, unit)} {enough} detect {size}")
    return "cannot tell" + (f": {'; '.join(advice)}" if advice else "")


def pair_heading(comparison: Comparison, arm: str) -> str:
    outcomes = [change.outcome for change in comparison.task_changes if change.arm == arm]
    tally = [f"{outcomes.count(it)} {it}" for it in ("won", "lost", "mixed") if it in outcomes]
    return f"{arm} against {comparison.baseline}" + (f": {', '.join(tally)}" if tally else "")


def listed_changes(
    comparison: Comparison, arm: str, all_tasks: bool
) -> tuple[list[TaskChange], str]:
    """The changes that fit a screen or a comment, and a line on the rest, if there are more."""
    changes = [change for change in comparison.task_changes if change.arm == arm]
    if all_tasks or len(changes) <= _CHANGES_LISTED:
        return changes, ""
    rest = len(changes) - _CHANGES_LISTED
    return changes[:_CHANGES_LISTED], f"And {rest:,} more, which --all-tasks lists."


def rankings(change: TaskChange) -> list[tuple[str, str]]:
    """The baseline's, then the arm's, each with its owner's name."""
    both = ((change.baseline, change.baseline_ranking), (change.arm, change.arm_ranking))
    return [(name, ranking_text(ranking)) for name, ranking in both if ranking is not None]


def change_text(change: TaskChange) -> str:
    parts = [
        f"{metric_title(name)} {before:.3g} -> {after:.3g}"
        for name, (before, after) in change.scores.items()
    ]
    for verb, labels in (("lost", change.labels_lost), ("gained", change.labels_gained)):
        if labels:
            parts.append(f"{verb} {', '.join(labels)}")
    return "; ".join(parts)


def ranking_text(ranking: list[str | None]) -> str:
    hits = (f"{rank}. {hit or '(no corpus file)'}" for rank, hit in enumerate(ranking, start=1))
    return "  ".join(hits) or "no hits"


def alerts(comparison: Comparison) -> Iterator[str]:
    """What a reader must know before trusting any figure."""
    yield from (f"Gate failed: {it}" for it in comparison.gate_failures)
    yield from (f"Unreadable: {it}" for it in comparison.unreadable)
    yield from (f"Drift: {it}" for it in comparison.drift)
    for arm in comparison.arms:
        if arm.status != "ok":
            state = "is void" if arm.status == "void" else "failed"
            yield f"{arm.name} {state}, and is not ranked: {arm.reason}"
    yield from (f"Warning: {it}" for it in comparison.warnings)


def footnotes(comparison: Comparison) -> Iterator[str]:
    titles: dict[tuple[str, str], list[str]] = defaultdict(list)
    for it in comparison.withheld:
        titles[it.arm, it.reason].append(metric_title(it.metric))
    for (arm, reason), metrics in titles.items():
        yield f"No verdict for {arm} on {', '.join(metrics)}: {reason}"
    if any(row.confidence > 0.95 for row in comparison.comparisons):
        yield "p-values and intervals allow for there being several arms (Holm)."
    if any(row.interval == (0, 0) for row in comparison.comparisons):
        yield "An interval of 0 to 0 means that few or none of these tasks differ. Others may."
    yield from comparison.notes


def _probability(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"


def _signed(metric: Metric, value: float) -> str:
    if metric.kind == "timing":
        return f"{math.expm1(value):+.1%}"
    return f"{value:+,.1f}" if metric.kind == "cost" else f"{value:+.4f}"
