"""One number for a run: the mean of a metric that `compare` knows, or a cost of the arm."""

from collections.abc import Mapping
from statistics import fmean, geometric_mean
from typing import Any

from trufflebench.execution.config import Config
from trufflebench.report.figures import RESOURCES
from trufflebench.report.presentation import MILLISECONDS, Cost, Presentation
from trufflebench.runs.comparing import presentations
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError
from trufflebench.tools.bisect.directory import Run
from trufflebench.verdicts.metrics import Metric, TaskResult, metric_meant


def _known() -> dict[str, tuple[Presentation[Any], Metric | Cost[Any]]]:
    """What can be bisected by, each with the presentation that declares it."""
    known: dict[str, tuple[Presentation[Any], Metric | Cost[Any]]] = {}
    for it in (*presentations(), RESOURCES):
        if it.can_bisect:
            known |= {metric.name: (it, metric) for metric in it.metrics}
            costs = (row for row in it.rows if isinstance(row, Cost))
            known |= {cost.key: (it, cost) for cost in costs if not cost.is_mean_of_tasks}
    return known


def choose_metrics(metric: str | None, config: Config, *, has_tasks: bool) -> list[str]:
    """The one that was asked for, or else the scores that may separate the ends, in order."""
    known = _known()
    if metric is None:
        measured = (name for name, (it, _) in known.items() if it.workload in config.workloads)
        scores = list(filter(more_is_better, measured))
        if not (has_tasks and scores):
            wanted = "--task ID or --metric NAME" if scores else "--metric NAME"
            raise InputError(f"nothing says what got worse. Pass {wanted}.")
        return scores
    name = metric_meant(metric, [name for name, (_, it) in known.items() if isinstance(it, Metric)])
    if name not in known:
        raise InputError(f"--metric: cannot bisect by {metric!r}. {suggest(metric, known)}")
    owner, _ = known[name]
    if owner is not RESOURCES and owner.workload not in config.workloads:
        raise InputError(
            f"--metric: {name} needs the {owner.workload} workload. Add it to `workloads`."
        )
    return [name]


def more_is_better(metric: str) -> bool:
    _, declared = _known()[metric]
    return isinstance(declared, Metric) and declared.kind == "score"


def is_time(metric: str) -> bool:
    _, declared = _known()[metric]
    return (
        declared.unit == MILLISECONDS if isinstance(declared, Cost) else declared.kind == "timing"
    )


def task_results(run: Run, metric: str) -> Mapping[str, TaskResult]:
    """Of the metric's own workload, or else of the first that has tasks."""
    owner, _ = _known()[metric]
    arm = run.results
    candidates = (arm.results(owner.workload), *arm.workloads.values())
    return next((it.tasks for it in candidates if it.tasks), {})


def value(run: Run, metric: str) -> float | None:
    if not more_is_better(metric) and _has_failed_calls(run, metric):
        return None
    owner, declared = _known()[metric]
    if isinstance(declared, Cost):
        part = owner.valid_part(run.arm)
        return declared.read(part) if part else None
    if declared.kind == "timing":
        medians = run.results.results(owner.workload).rounds.get(metric) or [None]
        return None if None in medians else geometric_mean(filter(None, medians))
    results = task_results(run, metric).values()
    if not results or any(metric in it.censored or metric not in it.values for it in results):
        return None
    return fmean(result.values[metric] for result in results)


def why_unknown(run: Run, metric: str) -> str:
    if _has_failed_calls(run, metric):
        why = "calls failed, which would make it look too low"
    elif any(metric in result.censored for result in task_results(run, metric).values()):
        why = "its count is only a lower bound"
    else:
        why = run.arm.resources.unknown.get(metric, "the run has no such figure")
    return f"{metric} is unknown: {why}"


def _has_failed_calls(run: Run, metric: str) -> bool:
    """Among those that the metric covers. For memory and energy, each workload is asked."""
    owner, declared = _known()[metric]
    if isinstance(declared, Metric) and declared.kind != "timing":
        return any(result.failed for result in task_results(run, metric).values())
    asked = presentations() if owner is RESOURCES else [owner]
    return any(it.has_failed_calls(part, metric) for it in asked if (part := it.part(run.arm)))
