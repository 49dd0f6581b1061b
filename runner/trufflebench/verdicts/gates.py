"""What fails a CI job. A gate that has nothing to judge by fails too."""

from collections.abc import Iterator

from trufflebench.record.summary import state_of
from trufflebench.verdicts.comparison import Comparison, MetricComparison, Verdict


def apply_gates(comparison: Comparison, metrics: list[str], *, task_loss: bool) -> Comparison:
    """`metrics` are those on which no arm may be worse."""
    if not metrics and not task_loss:
        return comparison
    if len(comparison.arms) == 1 and comparison.effects and not task_loss:
        rows = [row for effect in comparison.effects for row in effect.comparisons]
        failures = list(_harms(comparison, rows, metrics))
    else:
        rows = comparison.comparisons
        failures = [
            *_unranked(comparison),
            *(failure for metric in metrics for failure in _regressions(comparison, metric)),
            *(_task_losses(comparison) if task_loss else ()),
        ]
    warnings = [*comparison.warnings, *_powerless(rows, metrics)]
    return comparison.model_copy(update={"gate_failures": failures, "warnings": warnings})


def _powerless(rows: list[MetricComparison], metrics: list[str]) -> Iterator[str]:
    """A gate with too few pairs passes whatever the arm does, so it gets a warning."""
    for row in rows:
        if row.metric in metrics and row.n < row.n_for_any_verdict:
            yield (
                f"the gate on {row.metric} cannot fail for {row.arm}: a verdict needs "
                f"{row.n_for_any_verdict} {row.paired_by}s, not {row.n}"
            )


def _harms(
    comparison: Comparison, rows: list[MetricComparison], metrics: list[str]
) -> Iterator[str]:
    """A lone arm is judged by its effect: its treatment must not be worse than its control."""
    by_metric = {row.metric: row for row in rows}
    control, treatment = comparison.effects[0].conditions
    for metric in metrics:
        if row := by_metric.get(metric):
            yield from _regression(comparison, row.arm, row.baseline, metric, row.verdict)
        else:
            yield from _regression(comparison, treatment, control, metric, None)


def _unranked(comparison: Comparison) -> Iterator[str]:
    if len(comparison.arms) == 1:
        yield f"there is no arm to compare with {comparison.baseline}"
    for arm in comparison.arms:
        if arm.status != "ok":
            yield f"{arm.name} {state_of(arm.status)}"


def _ranked(comparison: Comparison) -> list[str]:
    baseline, *others = comparison.arms
    return [arm.name for arm in others if arm.status == baseline.status == "ok"]


def _regressions(comparison: Comparison, metric: str) -> Iterator[str]:
    verdicts = {row.arm: row.verdict for row in comparison.comparisons if row.metric == metric}
    for arm in _ranked(comparison):
        yield from _regression(comparison, arm, comparison.baseline, metric, verdicts.get(arm))


def _regression(
    comparison: Comparison, arm: str, baseline: str, metric: str, verdict: Verdict | None
) -> Iterator[str]:
    label = comparison.metric_labels.get(metric)
    named = f"{metric} ({label})" if label else metric
    if verdict is None:
        yield f"{arm} could not be tested on {named}. Choose another --metric, or measure it."
    elif verdict == "worse":
        yield f"{arm} is worse than {baseline} on {named}"


def _task_losses(comparison: Comparison) -> Iterator[str]:
    tested = {row.arm for row in comparison.comparisons if row.definition.counts_labels}
    for arm in _ranked(comparison):
        if arm not in tested:
            yield f"{arm} and {comparison.baseline} share no workload that has labels"
    for change in comparison.task_changes:
        if change.has_lost_a_label:
            lost = ", ".join(change.labels_lost) or "a label"
            label = f" ({change.workload_label})" if change.workload_label else ""
            yield f"{change.arm} lost {lost} in task {change.task_id}{label}"
