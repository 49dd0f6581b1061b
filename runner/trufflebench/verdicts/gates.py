"""What fails a CI job. A gate that has nothing to judge by fails too."""

from collections.abc import Iterator

from trufflebench.verdicts.comparison import Comparison, MetricComparison, Verdict
from trufflebench.verdicts.metrics import DEFAULT_GATE_METRIC
from trufflebench.workloads.navigation.summary import NAVIGATION_LABEL
from trufflebench.workloads.trials.events import ASSISTED, ORDINARY


def apply_gates(comparison: Comparison, metrics: list[str], *, task_loss: bool) -> Comparison:
    """`metrics` are those on which no arm may be worse."""
    if not metrics and not task_loss:
        return comparison
    if len(comparison.arms) == 1 and comparison.trials and not task_loss:
        rows, failures = comparison.trials[0].comparisons, list(_harms(comparison, metrics))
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
    """Such a gate passes whatever the arm does, and a green job would not show that."""
    for row in rows:
        if row.metric in metrics and row.n < row.n_for_any_verdict:
            unit = "rounds" if row.family == "latency" else "tasks"
            yield (
                f"the gate on {row.metric} cannot fail for {row.arm}: a verdict needs "
                f"{row.n_for_any_verdict} {unit}, not {row.n}"
            )


def _harms(comparison: Comparison, metrics: list[str]) -> Iterator[str]:
    """A lone arm's assisted trials have its ordinary ones to be worse than."""
    (effect,) = comparison.trials
    verdicts = {row.metric: row.verdict for row in effect.comparisons}
    for metric in metrics:
        yield from _regression(comparison, ASSISTED, ORDINARY, metric, verdicts.get(metric))


def _unranked(comparison: Comparison) -> Iterator[str]:
    if len(comparison.arms) == 1:
        yield f"there is no arm to compare with {comparison.baseline}"
    for arm in comparison.arms:
        if arm.status != "ok":
            yield f"{arm.name} {'is void' if arm.status == 'void' else 'failed'}"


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
    about_labels = (DEFAULT_GATE_METRIC, "evidence_recall")
    tested = {row.arm for row in comparison.comparisons if row.metric in about_labels}
    for arm in _ranked(comparison):
        if arm not in tested:
            yield f"{arm} and {comparison.baseline} share no workload that has labels"
    for change in comparison.task_changes:
        # Upstream's files name no labels, but a lower recall means that one was lost.
        fell = any(new < old for it, (old, new) in change.scores.items() if it in about_labels)
        if change.labels_lost or fell:
            lost = ", ".join(change.labels_lost) or "a label"
            label = f" ({NAVIGATION_LABEL})" if change.family == "navigation" else ""
            yield f"{change.arm} lost {lost} in task {change.task_id}{label}"
