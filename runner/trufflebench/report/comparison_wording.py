"""What a comparison says, as plain text. Each output escapes it in its own way."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from trufflebench.record.summary import ArmSummary, Summary, state_of
from trufflebench.report.loss_wording import by_line
from trufflebench.subjects.registry import adapter_for
from trufflebench.support.documents import some
from trufflebench.verdicts.comparison import Comparison, MetricComparison, TaskChange, Withheld
from trufflebench.verdicts.gates import shortfall
from trufflebench.verdicts.metrics import Metric

VERDICT_COLUMNS = ("Metric", "Difference", "95% interval", "p", "Adjusted p", "Verdict")
_CHANGES_LISTED = 12
_FAILURES_LISTED = 12
_CORPORA_AT_EACH_END = 4


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def heading(comparison: Comparison) -> str:
    facts = [counted(comparison.tasks, "task")] if comparison.tasks else []
    facts.append(f"{comparison.split} split")
    if len(comparison.arms) > 1:
        facts.append(f"baseline {comparison.baseline}")
    return ", ".join(facts) + (" (DRIFT: not like with like)" if comparison.drift else "")


def verdict_cells(row: MetricComparison) -> tuple[str, ...]:
    """One cell for each of VERDICT_COLUMNS."""
    return (
        row.title,
        difference_text(row),
        interval_text(row),
        _probability(row.p_value),
        _probability(row.p_adjusted),
        verdict_text(row),
    )


def difference_text(row: MetricComparison) -> str:
    return _signed(row.definition, row.difference)


def interval_text(row: MetricComparison) -> str:
    if row.interval == (None, None):
        return "unbounded"
    metric = row.definition
    return " to ".join("unbounded" if end is None else _signed(metric, end) for end in row.interval)


def verdict_text(row: MetricComparison) -> str:
    return ": ".join(filter(None, (verdict_word(row), advice_text(row))))


def verdict_word(row: MetricComparison) -> str:
    return row.verdict.replace("_", " ")


def is_saving(row: MetricComparison) -> bool:
    return row.verdict == "better" and row.definition.kind != "score"


def quality_text(cost: MetricComparison) -> str:
    scores = [
        f"{it.title} at {it.means[1]:.3f} against {it.means[0]:.3f} ({verdict_word(it)})"
        for it in cost.quality
        if it.means
    ]
    return f"with {' and '.join(scores) or 'quality unknown'}"


def claim_text(row: MetricComparison) -> str:
    """What a verdict holds for."""
    if row.holds_for == "corpora_like_them":
        return f"these {len(row.by_corpus)} corpora and others like them"
    return "this corpus" if len(row.by_corpus) == 1 else "these corpora"


def advice_text(row: MetricComparison) -> str:
    """For `cannot tell`, how many tasks or rounds would decide it. For a saving, its price."""
    if is_saving(row):
        return f"{'faster' if row.definition.kind == 'timing' else 'cheaper'}, {quality_text(row)}"
    if row.verdict != "cannot_tell":
        return ""
    metric, unit = row.definition, row.paired_by
    advice = []
    if too_few := row.clusters < row.n_for_any_verdict:
        advice.append(shortfall(row))
    # The count for a score has a floor that needs no data. Other counts rest on the variance
    # alone, which too few pairs cannot estimate.
    if row.n_needed and row.detectable_difference and (metric.kind == "score" or not too_few):
        size = _signed(metric, row.detectable_difference).removeprefix("+")
        size = size.rstrip("0").rstrip(".") if metric.kind == "score" else size
        if row.n_needed <= row.n and _rules_out(row, row.detectable_difference):
            advice.append(f"a difference of {size} would likely have shown")
        elif row.n_needed <= row.n:
            advice.append(
                f"{counted(row.n_needed, unit)} usually detect {size}, but the interval allows it"
            )
        else:
            advice.append(f"{counted(row.n_needed, unit)} would detect {size}")
    return "; ".join(advice)


def _rules_out(row: MetricComparison, size: float) -> bool:
    """A test with enough tasks still misses one real difference in five, so check the interval."""
    return all(end is not None and abs(end) < size for end in row.interval)


def pair_heading(comparison: Comparison, arm: str) -> str:
    outcomes = [change.outcome for change in changes_of(comparison, arm)]
    tally = [f"{outcomes.count(it)} {it}" for it in ("won", "lost", "mixed") if it in outcomes]
    return f"{arm} against {comparison.baseline}" + (f": {', '.join(tally)}" if tally else "")


def changes_of(comparison: Comparison, arm: str) -> list[TaskChange]:
    return [change for change in comparison.task_changes if change.arm == arm]


def listed_changes(changes: list[TaskChange], all_tasks: bool) -> tuple[list[TaskChange], str]:
    """The changes that fit a screen or a comment, and a line on the rest, if there are more."""
    if all_tasks or len(changes) <= _CHANGES_LISTED:
        return changes, ""
    rest = len(changes) - _CHANGES_LISTED
    return changes[:_CHANGES_LISTED], f"And {rest:,} more, which --all-tasks lists."


def change_text(change: TaskChange) -> str:
    parts = [
        f"{change.score_titles[name]} {before:.3g} -> {after:.3g}"
        for name, (before, after) in change.scores.items()
    ]
    for verb, labels in (("lost", change.labels_lost), ("gained", change.labels_gained)):
        if labels:
            parts.append(f"{verb} {', '.join(by_line(it, change) for it in labels)}")
    return "; ".join(parts)


def alerts(comparison: Comparison) -> Iterator[str]:
    """What a reader must know before trusting any figure."""
    failures = comparison.gate_failures
    yield from (f"Gate failed: {it}" for it in failures[:_FAILURES_LISTED])
    if rest := failures[_FAILURES_LISTED:]:
        yield f"And {counted(len(rest), 'more gate failure')}, which --json lists."
    if excluded := comparison.excluded_tasks:
        yield (
            f"Excluded on request: {counted(len(excluded), 'task')} ({some(excluded)}). Timings, "
            "the totals of trials and rows marked (whole run) still cover every task."
        )
    yield from (f"Unreadable: {it}" for it in comparison.unreadable)
    yield from (f"Drift: {it}" for it in comparison.drift)
    for arm in comparison.arms:
        if arm.status != "ok":
            yield f"{arm.name} {state_of(arm.status)}, and is not ranked: {arm.reason}"
    yield from (f"Warning: {it}" for it in comparison.warnings)


def unknown_figures(name: str, arm: ArmSummary | None) -> Iterator[str]:
    """Why each resource figure is unknown that the arm should have."""
    if arm and arm.status == "ok":
        for figure, why in arm.resources.unknown.items():
            if arm.provider == "cuda" or "gpu" not in figure:
                yield f"{name}: {figure} is unknown: {why}"


def footnotes(comparison: Comparison, *, is_brief: bool = False) -> Iterator[str]:
    yield from verdict_notes(comparison.comparisons, comparison.withheld)
    yield from () if is_brief else _corpus_notes(comparison)
    yield from comparison.notes
    yield from (it.in_words() for it in comparison.task_sets)


def verdict_notes(rows: Sequence[MetricComparison], withheld: Sequence[Withheld]) -> Iterator[str]:
    titles: dict[tuple[str, str], list[str]] = defaultdict(list)
    for it in withheld:
        titles[it.arm, it.reason].append(it.title)
    for (arm, reason), metrics in titles.items():
        yield f"No verdict for {arm} on {', '.join(metrics)}: {reason}"
    if (level := max((row.confidence for row in rows), default=0)) > 0.95:
        yield (
            "Adjusted p and the intervals allow for there being several arms (Holm), so an "
            f"interval's own level is up to {100 * level:.4g}%."
        )
    related = (row for row in rows if row.clusters < row.n)
    for tasks, clusters in dict.fromkeys((row.n, row.clusters) for row in related):
        yield (
            f"The {tasks:,} tasks count as {clusters:,}, since those with the same query or the "
            "same labels are tested as one."
        )
    yield from _claims([row for row in rows if row.holds_for])


def _claims(decided: Sequence[MetricComparison]) -> Iterator[str]:
    wider = [row for row in decided if row.holds_for == "corpora_like_them"]
    for arm in dict.fromkeys(row.arm for row in wider):
        own = [row for row in wider if row.arm == arm]
        titles = ", ".join(row.title for row in own)
        yield f"The verdict on {arm} holds for {claim_text(own[0])} on {titles}."
    if narrow := [row for row in decided if row.holds_for == "these_corpora"]:
        yield (
            f"{'Any other' if wider else 'Each'} verdict holds for {claim_text(narrow[0])} only. "
            f"A claim about others needs {narrow[0].n_for_any_verdict} corpora or more that agree."
        )


def _corpus_notes(comparison: Comparison) -> Iterator[str]:
    for row in comparison.comparisons:
        if row.metric == comparison.headline and len(row.by_corpus) > 1:
            lowest_first = sorted(row.by_corpus.items(), key=lambda it: it[1].difference)
            parts = [
                f"{name} {_signed(row.definition, it.difference)} ({counted(it.n, 'task')})"
                for name, it in lowest_first
            ]
            if (more := len(parts) - 2 * _CORPORA_AT_EACH_END) > 1:
                rest = f"{more} more that --json lists"
                parts[_CORPORA_AT_EACH_END:-_CORPORA_AT_EACH_END] = [rest]
            yield f"{row.title} by corpus, {row.arm} less {row.baseline}: {', '.join(parts)}."


def _probability(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"


def _signed(metric: Metric, value: float) -> str:
    if metric.kind == "timing":
        return f"{math.expm1(value):+.1%}"
    return f"{value:+,.{metric.digits + 1}f}" if metric.kind == "cost" else f"{value:+.4f}"


def unproven_notes(summary: Summary) -> Iterator[str]:
    by_gap: dict[str, list[str]] = {}
    for name, arm in summary.arms.items():
        if gap := adapter_for(arm.build).unproven:
            by_gap.setdefault(gap, []).append(name)
    for gap, names in by_gap.items():
        yield f"Not proven for {', '.join(names)}: {gap}."
