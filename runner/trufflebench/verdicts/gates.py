"""What fails a CI job. A gate passes only if it judged every task, and could have failed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trufflebench.record.summary import state_of
from trufflebench.support.documents import some
from trufflebench.verdicts.accepted_losses import AcceptedLoss
from trufflebench.verdicts.comparison import Comparison, MetricComparison

DEFAULT_MAX_DROP = 0.1


@dataclass(frozen=True)
class Gates:
    metrics: Sequence[str] = ()  # by default, the comparison's headline and the guarded metrics
    regression: bool = False
    max_drop: float | None = None
    task_loss: bool = False
    accepted: Sequence[AcceptedLoss] = ()

    @property
    def judges_means(self) -> bool:
        return self.regression or self.max_drop is not None


def apply_gates(comparison: Comparison, gates: Gates) -> Comparison:
    if not gates.judges_means and not gates.task_loss:
        return comparison
    metrics = (gates.metrics or [comparison.headline]) if gates.judges_means else []
    if len(comparison.arms) == 1 and comparison.effects and not gates.task_loss:
        # A lone arm is judged by its effect: its treatment must not be worse than its control.
        rows = [row for effect in comparison.effects for row in effect.comparisons]
        judged, failures = [comparison.effects[0].conditions[1]], []
    else:
        rows, judged = comparison.comparisons, _ranked(comparison)
        failures = list(_unranked(comparison))
    by_place = {(row.arm, row.metric): row for row in rows}
    for metric in metrics:
        label = comparison.metric_labels.get(metric)
        named = f"{metric} ({label})" if label else metric
        for arm in judged:
            if (row := by_place.get((arm, metric))) is None:
                fix = "Choose another --metric, or measure it."
                failures.append(f"{arm} could not be tested on {named}. {fix}")
            elif failure := _regression(row, named, gates) or _powerless(row, named, gates):
                failures.append(failure)
    if gates.regression and not gates.metrics:
        guarded = (it for it in rows if it.definition.is_guarded and it.metric not in metrics)
        failures += filter(None, (_regression(it, it.metric, gates) for it in guarded))
        # An untested metric fails too. Otherwise a build that stopped giving lines would pass.
        failures += (
            f"{it.arm} could not be tested on {it.metric}: {it.reason} Choose a --metric."
            for it in comparison.withheld
            if it.fails_guard and it.metric not in metrics
        )
    if unjudged := comparison.unjudged_tasks:
        failures.append(
            f"some tasks were not judged, as they are void or not in every arm: {some(unjudged)}. "
            "Run every arm on the baseline's tasks, and refresh or remove the void ones."
        )
    comparison = comparison.model_copy(update={"gate_failures": failures})
    return _with_task_losses(comparison, gates.accepted) if gates.task_loss else comparison


def shortfall(row: MetricComparison) -> str:
    unit = "unrelated task" if row.clusters < row.n else row.paired_by
    return f"a verdict needs {row.n_for_any_verdict} {unit}s, not {row.clusters}"


def _unranked(comparison: Comparison) -> Iterator[str]:
    if len(comparison.arms) == 1:
        yield f"there is no arm to compare with {comparison.baseline}"
    for arm in comparison.arms:
        if arm.status != "ok":
            yield f"{arm.name} {state_of(arm.status)}"


def _ranked(comparison: Comparison) -> list[str]:
    baseline, *others = comparison.arms
    return [arm.name for arm in others if arm.status == baseline.status == "ok"]


def _regression(row: MetricComparison, named: str, gates: Gates) -> str | None:
    if gates.regression and row.verdict == "worse":
        return f"{row.arm} is worse than {row.baseline} on {named}"
    limit, (drop, _) = _limit(row, gates), _drop(row)
    if limit is None or not _exceeds(drop, limit):
        return None
    is_score = row.definition.kind == "score"
    moved = f"falls by {drop:.3g} of full marks" if is_score else f"rises by {drop:.1%}"
    return (
        f"{named} {moved} from {row.baseline} to {row.arm}, which is more than --max-drop {limit:g}"
    )


def _powerless(row: MetricComparison, named: str, gates: Gates) -> str | None:
    limit, (_, greatest) = _limit(row, gates), _drop(row)
    if (gates.regression and row.could_be_worse) or (
        limit is not None and _exceeds(greatest, limit)
    ):
        return None
    if gates.regression and row.clusters < row.n_for_any_verdict:
        why = f"{shortfall(row)}. Measure more, or set a limit with --max-drop."
    else:
        why = f"{row.baseline} scores too little to fall from. Lower --max-drop, or mend it."
    return f"the gate on {named} could not have failed for {row.arm}: {why}"


def _limit(row: MetricComparison, gates: Gates) -> float | None:
    if gates.max_drop is None and row.definition.kind == "score":
        return DEFAULT_MAX_DROP
    return gates.max_drop


def _drop(row: MetricComparison) -> tuple[float, float]:
    """How much worse the arm is, and could be: a share of full marks, or of the baseline's cost."""
    if row.means is None:
        return math.expm1(row.difference), math.inf
    before, marks = row.means[0], row.definition.full_marks
    if row.definition.kind == "score":
        return -row.difference / marks, before / marks
    if not before:
        return math.inf if row.difference > 0 else 0, math.inf
    return row.difference / before, math.inf


def _exceeds(share: float, limit: float) -> bool:
    """Ignores rounding errors, which can make one task in ten come out just above 0.1."""
    return share > limit and not math.isclose(share, limit)


def _with_task_losses(comparison: Comparison, accepted: Sequence[AcceptedLoss]) -> Comparison:
    failures, notes = [*comparison.gate_failures, *_nothing_to_lose(comparison)], []
    names = {arm.name: {arm.name, arm.name_in_source} for arm in comparison.arms}
    unused = dict(enumerate(accepted))
    for change in (it for it in comparison.task_changes if it.has_lost_a_label):
        left: list[str] = []
        let_pass: list[str] = []
        labels: Sequence[str | None] = change.labels_lost or [None]
        for label in labels:
            covering = [
                n for n, it in enumerate(accepted) if it.covers(change, names[change.arm], label)
            ]
            for number in covering:
                unused.pop(number, None)
            (let_pass if covering else left).append(label or "a label")
        where = f"in task {change.task_id}"
        where += f" ({change.workload_label})" if change.workload_label else ""
        if left:
            failures.append(f"{change.arm} lost {', '.join(left)} {where}")
        if let_pass:
            notes.append(f"Accepted: {change.arm} lost {', '.join(let_pass)} {where}.")
    warnings = list(comparison.warnings)
    if tasks := list(dict.fromkeys(it.task for it in unused.values())):
        warnings.append(f"these accepted losses did not occur, so can be removed: {some(tasks)}")
    notes = [*comparison.notes, *notes]
    return comparison.model_copy(
        update={"gate_failures": failures, "warnings": warnings, "notes": notes}
    )


def _nothing_to_lose(comparison: Comparison) -> Iterator[str]:
    rows = [row for row in comparison.comparisons if row.definition.counts_labels]
    for arm in _ranked(comparison):
        found = [row.means[0] for row in rows if row.arm == arm and row.means]
        if not found:
            yield f"{arm} and {comparison.baseline} share no workload that has labels"
        elif not any(found):
            yield f"{arm} could not have lost a label, since {comparison.baseline} found none"
