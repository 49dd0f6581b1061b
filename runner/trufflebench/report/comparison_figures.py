"""The table of headline figures, as plain text, with one column for each arm."""

from collections.abc import Callable
from functools import partial

from trufflebench.report.comparison_wording import metric_title
from trufflebench.verdicts.comparison import ComparedArm, Comparison, Figures
from trufflebench.verdicts.metrics import METRICS, TOKENS, Metric
from trufflebench.workloads.latency.summary import LatencySeries
from trufflebench.workloads.navigation.summary import NAVIGATION_LABEL

NO_FIGURE = "-"

Row = tuple[str, list[str]]  # a title, and a cell for each arm


def figure_sections(comparison: Comparison) -> list[list[Row]]:
    """Identity, quality and cost. A row that no arm has a figure for is left out."""
    arms = comparison.arms
    identity: list[Row] = [
        ("Build", [_build(it) for it in arms]),
        ("Status", [it.status for it in arms]),
    ]
    quality = _rows(_means(comparison, "score") | _DECLINES, arms)
    cost = [
        *_rows(_means(comparison, "cost") | _TOKENS_AND_TIMES, arms),
        ("Serial, declined by a lane", [_declined(it, "serial") for it in arms]),
        ("Concurrent, declined by a lane", [_declined(it, "concurrent") for it in arms]),
        *_rows(_GATES_AND_RESOURCES, arms),
    ]
    return [rows for section in (identity, quality, cost) if (rows := filled(section))]


def filled(rows: list[Row]) -> list[Row]:
    return [(title, cells) for title, cells in rows if set(cells) != {NO_FIGURE}]


def _rows(cells: dict[str, Callable[[Figures], str]], arms: list[ComparedArm]) -> list[Row]:
    return [(title, [cell(arm.figures) for arm in arms]) for title, cell in cells.items()]


def fixed(value: float | None, digits: int, unit: str = "", scale: float = 1) -> str:
    return NO_FIGURE if value is None else f"{value * scale:,.{digits}f}{unit}"


def _milliseconds(seconds: float | None) -> str:
    return fixed(seconds, 1, " ms", 1000)


def mebibytes(size: int | None, digits: int = 0) -> str:
    return fixed(size, digits, " MiB", 2**-20)


def _build(arm: ComparedArm) -> str:
    if (build := arm.build) is None:
        return NO_FIGURE
    if build.baseline:
        return f"baseline {build.baseline}"
    if build.commit:
        return build.commit[:8] + ("+edits" if build.worktree_sha256 else "")
    return f"sha {build.binary_sha256[:8]}"


def mean_text(metric: Metric, figures: Figures) -> str:
    mean = fixed(figures.means.get(metric.name), 3 if metric.kind == "score" else 0)
    return f">= {mean}" if metric.name in figures.lower_bounds else mean


def _means(comparison: Comparison, kind: str) -> dict[str, Callable[[Figures], str]]:
    told_apart = comparison.trials and len(comparison.arms) == 1  # by solver arm, further down
    return {
        metric_title(it.name, comparison.metric_labels): partial(mean_text, it)
        for it in METRICS.values()
        if it.kind == kind and not (told_apart and it.family == "agents")
    }


def _declined(arm: ComparedArm, name: str) -> str:
    """A declined search skips a lane, so it lowers the times above it."""
    series: LatencySeries | None = getattr(arm.summary and arm.summary.latency, name, None)
    if not (series and series.declined_responses):
        return NO_FIGURE
    return f"{series.declined_responses} of {series.ready.requests}"


def _gpu_memory(figures: Figures) -> str:
    over_idle = figures.peak_gpu_memory_source == "device_over_idle"
    return mebibytes(figures.peak_gpu_memory_bytes) + (" over idle" if over_idle else "")


_DECLINES: dict[str, Callable[[Figures], str]] = {
    "Tasks that a lane declined": lambda it: fixed(it.declined_tasks or None, 0)
}
_TOKENS_AND_TIMES: dict[str, Callable[[Figures], str]] = {
    f"{TOKENS.title} ({NAVIGATION_LABEL})": lambda it: fixed(it.navigation_tokens, 0),
    "Search p50": lambda it: _milliseconds(it.search_p50_seconds),
    "Search p95": lambda it: _milliseconds(it.search_p95_seconds),
    "Serial p50": lambda it: _milliseconds(it.serial_p50_seconds),
    "Serial p95": lambda it: _milliseconds(it.serial_p95_seconds),
    "Concurrent p95": lambda it: _milliseconds(it.concurrent_p95_seconds),
}
_GATES_AND_RESOURCES: dict[str, Callable[[Figures], str]] = {
    "Latency gates": lambda it: {None: NO_FIGURE, True: "pass", False: "FAIL"}[it.latency_passed],
    "Peak memory": lambda it: mebibytes(it.peak_rss_bytes),
    "Index on disk": lambda it: mebibytes(it.index_bytes, 1),
    "Peak GPU memory": _gpu_memory,
    "GPU energy per query": lambda it: fixed(it.gpu_joules_per_query, 1, " J"),
}
