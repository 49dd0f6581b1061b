"""The tasks that an arm won and lost."""

import math
from collections.abc import Collection, Iterator

from trufflebench.verdicts.arms import ArmResults, labels_among
from trufflebench.verdicts.comparison import TaskChange
from trufflebench.verdicts.metrics import COVERAGE, DEFAULT_HEADLINE, TaskResult


def task_changes(
    baseline: ArmResults,
    arm: ArmResults,
    headline: str = DEFAULT_HEADLINE,
    asked: Collection[str] = (),
) -> list[TaskChange]:
    """Losses on the headline metric come first, the largest of them first. Then other losses."""
    return sorted(
        _changes(baseline, arm, [headline, *asked]), key=lambda it: loss_order(it, headline)
    )


def loss_order(change: TaskChange, headline: str) -> tuple[float, int]:
    before, after = change.scores.get(headline, (0, 0))
    return min(after - before, 0), ("lost", "mixed", "won").index(change.outcome)


def _changes(baseline: ArmResults, arm: ArmResults, named: list[str]) -> Iterator[TaskChange]:
    """`named` has the headline, and then the metrics that were asked for."""
    labels = labels_among([baseline, arm])
    for workload, results in baseline.workloads.items():
        lead_first = sorted(results.metrics, key=lambda it: it.name != named[0])
        unlike = {it for it in results.footing if results.is_unlike(arm.results(workload), it)}
        metrics = {
            it.name: it
            for it in lead_first
            if it.kind == "score" and it.name not in unlike
            if it.by_default == "tested" or it.name in named
        }
        # Which bytes were shown says as little as the share of them does.
        by_span = COVERAGE not in unlike
        for task, before in results.tasks.items():
            if (after := arm.results(workload).tasks.get(task)) is None:
                continue
            scores = {
                name: (before.values[name], after.values[name])
                for name in metrics
                if name in before.values and name in after.values
                if not math.isclose(before.values[name], after.values[name])
            }
            lost = _missed_only_by(after, before, by_span)
            gained = _missed_only_by(before, after, by_span)
            is_better = gained or any(new > old for old, new in scores.values())
            fallen = [metrics[name] for name, (old, new) in scores.items() if new < old]
            is_worse = lost or fallen
            if is_better or is_worse:
                yield TaskChange(
                    baseline=baseline.name,
                    arm=arm.name,
                    workload=workload,
                    task_id=task,
                    outcome="won" if not is_worse else "mixed" if is_better else "lost",
                    scores=scores,
                    score_labels={name: labels[name] for name in scores if name in labels},
                    labels_lost=lost,
                    labels_gained=gained,
                    baseline_ranking=before.ranking,
                    arm_ranking=after.ranking,
                    baseline_hit_lines=list(before.hit_lines),
                    arm_hit_lines=list(after.hit_lines),
                    score_titles={name: metrics[name].titled(labels.get(name)) for name in scores},
                    workload_label=results.label,
                    # Upstream's files name no labels, but a lower recall means that one was lost.
                    has_lost_a_label=bool(lost) or any(it.counts_labels for it in fallen),
                )


def _missed_only_by(one: TaskResult, other: TaskResult, by_span: bool) -> list[str]:
    if one.misses is None or other.misses is None:
        return []
    misses = sorted(it for it in one.misses - other.misses if by_span or not it.span)
    files = [miss.file for miss in misses if not miss.span]
    return files + [f"{miss.file} ({miss.span})" for miss in misses if miss.file not in files]
