"""One number for a run: the mean of a metric that `compare` knows, or a figure of the arm."""

from collections.abc import Mapping
from statistics import fmean, geometric_mean

from trufflebench.execution.config import Config
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError
from trufflebench.tools.bisect.directory import Run
from trufflebench.verdicts.comparison import Family
from trufflebench.verdicts.metrics import METRICS, SERIAL_LATENCY, scores_of
from trufflebench.verdicts.task_result import TaskResult

# Fields of a comparison's `Figures`, with the workload that each needs.
_ARM_FIGURES: dict[str, Family | None] = {
    "search_p50_seconds": "retrieval",
    "search_p95_seconds": "retrieval",
    "serial_p50_seconds": "latency",
    "serial_p95_seconds": "latency",
    "concurrent_p95_seconds": "latency",
    "peak_rss_bytes": None,
    "index_bytes": None,
    "peak_gpu_memory_bytes": None,
    "gpu_joules_per_query": None,
}
# An agent's scores come from a judge, after the run.
_FAMILIES = {it.name: it.family for it in METRICS.values() if it.family != "agents"} | _ARM_FIGURES
# The summary's names for the means.
_ALIASES = {"mrr": "reciprocal_rank"} | {f"mean_{name}": name for name in METRICS}


def choose_metrics(metric: str | None, config: Config, *, has_tasks: bool) -> list[str]:
    """The one that was asked for, or else the scores that may part the ends, in order."""
    workloads: set[str] = set(config.workloads)
    if metric is None:
        families: list[Family] = ["retrieval", "navigation"]
        scores = [name for it in families if it in workloads for name in scores_of(it)]
        if not (has_tasks and scores):
            wanted = "--task ID or --metric NAME" if scores else "--metric NAME"
            raise InputError(f"nothing says what got worse. Pass {wanted}.")
        return scores
    name = _ALIASES.get(metric, metric)
    if name not in _FAMILIES:
        raise InputError(f"--metric: cannot bisect by {metric!r}. {suggest(metric, _FAMILIES)}")
    if (family := _FAMILIES[name]) and family not in workloads:
        raise InputError(f"--metric: {name} needs the {family} workload. Add it to `workloads`.")
    return [name]


def more_is_better(metric: str) -> bool:
    return metric in METRICS and METRICS[metric].kind == "score"


def task_results(run: Run, metric: str) -> Mapping[str, TaskResult]:
    """Of the metric's own workload, or else of one that ranks files."""
    tasks = run.results.tasks
    return tasks.get(_FAMILIES[metric] or "retrieval") or next(iter(tasks.values()), {})


def value(run: Run, metric: str) -> float | None:
    if not more_is_better(metric) and _has_failed_calls(run, metric):
        return None
    if metric in _ARM_FIGURES:
        figure: float | None = getattr(run.results.shown.figures, metric)
        return figure
    if metric == SERIAL_LATENCY.name:
        medians = run.results.round_medians or [None]
        return None if None in medians else geometric_mean(filter(None, medians))
    results = task_results(run, metric).values()
    if not results or any(metric in it.censored or metric not in it.values for it in results):
        return None
    return fmean(result.values[metric] for result in results)


def why_unknown(run: Run, metric: str) -> str:
    if _has_failed_calls(run, metric):
        why = "calls failed, and failing is cheap"
    elif any(metric in result.censored for result in task_results(run, metric).values()):
        why = "its count is only a lower bound"
    else:
        why = run.arm.resources.unknown.get(metric, "the run has no such figure")
    return f"{metric} is unknown: {why}"


def _has_failed_calls(run: Run, metric: str) -> bool:
    """Among those that the metric covers. For memory and energy, the searches."""
    retrieval, latency = run.arm.retrieval, run.arm.latency
    if latency and _FAMILIES[metric] == "latency":
        series = latency.concurrent if metric.startswith("concurrent") else latency.serial
        return series.errors + series.nonready_responses > 0
    if metric in _ARM_FIGURES:
        return bool(retrieval and retrieval.search_latency and retrieval.search_latency.errors)
    return any(result.failed for result in task_results(run, metric).values())
