"""A run's summary as one table, with all that qualifies it underneath."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trufflebench.record.summary import ArmSummary, Summary
from trufflebench.report.comparison_figures import NO_FIGURE, fixed, mebibytes
from trufflebench.scoring.times import Latency
from trufflebench.support.progress import printable
from trufflebench.verdicts.metrics import LINE_RECALL, TOOL_TOKENS
from trufflebench.workloads.latency.summary import LatencySeries, LatencySummary
from trufflebench.workloads.navigation.summary import NAVIGATION_LABEL, NavigationSummary
from trufflebench.workloads.retrieval.summary import RetrievalSummary
from trufflebench.workloads.trials.events import ASSISTED
from trufflebench.workloads.trials.summary import SolverArmTotals, TrialsSummary
from trufflebench.workloads.trials.wording import SOLVER_ARMS


def _share(part: int | None, whole: int | None) -> str:
    return NO_FIGURE if part is None else f"{part} of {whole}"


def _build(arm: ArmSummary) -> str:
    build = arm.build
    if build.baseline:
        return f"baseline {build.baseline}"
    if build.commit:
        return build.commit[:8] + ("+edits" if build.worktree_sha256 else "")
    return f"sha {build.binary_sha256[:8]}"


def _tokens_per_task(workload: RetrievalSummary | NavigationSummary) -> str:
    usage = workload.usage
    if usage is None or usage.tokenizer is None:
        return NO_FIGURE
    mean = usage.emitted_tokens_lower_bound / workload.graded_tasks
    return (">= " if usage.token_cost_censored else "") + fixed(mean, 0)


def _time(series: Latency | None, percentile: str) -> str:
    return fixed(getattr(series, percentile, None), 0, " ms", 1000)


def _percentiles(series: LatencySeries) -> str:
    ready = series.ready
    p50, p95 = fixed(ready.p50_seconds, 0, scale=1000), fixed(ready.p95_seconds, 0, " ms", 1000)
    out_of = f" of {series.requests}" if ready.requests < series.requests else ""
    return f"{p50} / {p95} (n={ready.requests}{out_of})"


def _declined(series: LatencySeries) -> str:
    return _share(series.declined_responses, series.ready.requests)


def _gpu_memory(arm: ArmSummary) -> str:
    over_idle = arm.resources.peak_gpu_memory_source == "device_over_idle"
    return mebibytes(arm.resources.peak_gpu_memory_bytes) + (" over idle" if over_idle else "")


def _model_tokens(totals: SolverArmTotals) -> str:
    usage = totals.model_token_usage
    if usage is None:
        return NO_FIGURE
    return fixed((usage.prompt_tokens + usage.completion_tokens) / totals.trials, 0)


def _paired(figure: Callable[[SolverArmTotals], str]) -> Callable[[TrialsSummary], str]:
    return lambda it: (
        " / ".join(figure(it.solver_arms[name]) for name in SOLVER_ARMS)
        if it.solver_arms
        else NO_FIGURE
    )


def _uptake(trials: TrialsSummary) -> str:
    assisted = trials.solver_arms.get(ASSISTED)
    return _share(assisted.uptake_trials, assisted.trials) if assisted else NO_FIGURE


_Part = TypeVar("_Part")
_Rows = dict[str, Callable[[_Part], str]]

_DECLINED = "Tasks that a lane declined"
_REFUSED = "Refused with root_limit"
_DECLINED_SEARCHES: _Rows[LatencySummary] = {
    "First seen, declined by a lane": lambda it: _declined(it.first_seen),
    "Serial, declined by a lane": lambda it: _declined(it.serial),
    "Concurrent, declined by a lane": lambda it: _declined(it.concurrent),
}
_SHOWN_ONLY_IF_ANY = (_DECLINED, _REFUSED, *_DECLINED_SEARCHES)

_IDENTITY: _Rows[ArmSummary] = {"Build": _build, "Status": lambda arm: arm.status}
_RETRIEVAL: _Rows[RetrievalSummary] = {
    "File Recall@5": lambda it: fixed(it.mean_file_recall_at_5, 3),
    "File Recall@10": lambda it: fixed(it.mean_file_recall_at_10, 3),
    "MRR": lambda it: fixed(it.mrr, 3),
    "Top-1": lambda it: fixed(it.top_1, 3),
    "Hits on the page": lambda it: fixed(it.mean_hits_emitted, 1),
    "Missed tasks": lambda it: _share(it.misses, it.graded_tasks),
    _DECLINED: lambda it: _share(it.declined_tasks, it.graded_tasks),
    "Labels seen in part": lambda it: _share(it.label_overlap_count, it.relevant_total),
    "Labels evidenced": lambda it: _share(it.source_evidenced, it.relevant_total),
    "Tokens per task": _tokens_per_task,
    "Search p50": lambda it: _time(it.search_latency, "p50_seconds"),
    "Search p95": lambda it: _time(it.search_latency, "p95_seconds"),
}
_NAVIGATION: _Rows[NavigationSummary] = {
    "Completed tasks": lambda it: _share(it.completed_tasks, it.graded_tasks),
    _DECLINED: lambda it: _share(it.declined_tasks, it.graded_tasks),
    "Labels discovered": lambda it: _share(it.metadata_discovered, it.relevant_total),
    "Labels evidenced": lambda it: _share(it.source_evidenced, it.relevant_total),
    "Calls per task": lambda it: fixed(
        it.usage.tool_calls / it.graded_tasks if it.usage else None, 1
    ),
    "Tokens per task": _tokens_per_task,
}
_LATENCY: _Rows[LatencySummary] = {
    "First seen p50 / p95": lambda it: _percentiles(it.first_seen),
    "Serial p50 / p95": lambda it: _percentiles(it.serial),
    "Concurrent p50 / p95": lambda it: _percentiles(it.concurrent),
    **_DECLINED_SEARCHES,
    _REFUSED: lambda it: _share(it.concurrent.root_limit_refusals, it.concurrent.requests),
    "Latency gates": lambda it: "passed" if it.passed else "FAILED",
}
_TRIALS: _Rows[TrialsSummary] = {
    "Trials": lambda _: "ordinary / assisted",
    "Answered": _paired(lambda it: _share(it.outcomes.get("answered", 0), it.trials)),
    LINE_RECALL.title: _paired(lambda it: fixed(it.mean_line_recall, 3)),
    "Labels seen in part": _paired(lambda it: _share(it.labels_seen, it.labels_total)),
    "Labels seen whole": _paired(lambda it: _share(it.labels_whole, it.labels_total)),
    "Reached a labelled line": _paired(lambda it: _share(it.trials_with_evidence, it.trials)),
    "  tokens until then": _paired(lambda it: fixed(it.mean_tokens_to_first_line, 0)),
    "Calls per trial": _paired(lambda it: fixed(it.admitted_attempts / it.trials, 1)),
    TOOL_TOKENS.title: _paired(lambda it: fixed(it.emitted_tool_tokens / it.trials, 0)),
    "Model tokens per trial": _paired(_model_tokens),
    "Uptake": _uptake,
}
_COST: _Rows[ArmSummary] = {
    "Peak memory": lambda arm: mebibytes(arm.resources.peak_rss_bytes),
    "CPU time": lambda arm: fixed(arm.resources.cpu_seconds, 1, " s"),
    "Index on disk": lambda arm: mebibytes(arm.index_bytes, 1),
}
_GPU_COST: _Rows[ArmSummary] = {
    "Peak GPU memory": _gpu_memory,
    "GPU energy": lambda arm: fixed(arm.resources.gpu_energy_joules, 0, " J"),
    "  of which idle": lambda arm: fixed(arm.resources.gpu_idle_energy_joules, 0, " J"),
    "  for each query": lambda arm: fixed(arm.resources.gpu_joules_per_query, 2, " J"),
}


def print_summary(summary: Summary, console: Console, *, all_checks: bool = False) -> None:
    # All that came from a manifest or a subject is printed as plain text, never as markup.
    console.print(_plain(_heading(summary)), soft_wrap=True)
    table = _table(summary)
    unbounded = console.options.update_width(10_000)
    console.width = max(console.width, console.measure(table, options=unbounded).maximum)
    console.print(table)
    for note in _notes(summary, all_checks):
        console.print(_plain(note), soft_wrap=True)


def _plain(line: str) -> Text:
    return Text(printable(line))


def _heading(summary: Summary) -> str:
    tasks = summary.selected_tasks - len(summary.void_tasks)
    facts = [
        *([NAVIGATION_LABEL] if "navigation" in summary.workloads else []),
        *{f"trials by a {arm.trials.label}" for arm in summary.arms.values() if arm.trials},
        f"{tasks} task{'' if tasks == 1 else 's'}",
        f"{summary.split} split",
        f"{summary.scope} scope",
        *([f"{summary.rounds} rounds"] if summary.rounds > 1 else []),
    ]
    return ", ".join(facts) + (f" ({summary.label})" if summary.label else "")


def _table(summary: Summary) -> Table:
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False)
    for name in summary.arms:
        table.add_column(name, justify="right")
    arms = list(summary.arms.values())
    has_cuda = any(arm.provider == "cuda" for arm in arms)
    _add_section(table, _IDENTITY, arms)
    _add_section(table, _RETRIEVAL, [arm.retrieval for arm in arms])
    _add_section(table, _NAVIGATION, [arm.navigation for arm in arms])
    _add_section(table, _LATENCY, [arm.latency for arm in arms])
    _add_section(table, _TRIALS, [arm.trials for arm in arms])
    if _is_sampled(summary):
        _add_section(table, _COST | (_GPU_COST if has_cuda else {}), arms)
    return table


def _is_sampled(summary: Summary) -> bool:
    return summary.workloads != ["trials"]


def _add_section(table: Table, rows: _Rows[_Part], parts: Sequence[_Part | None]) -> None:
    if any(parts):
        for label, figure in rows.items():
            cells = [figure(it) if it else NO_FIGURE for it in parts]
            is_empty = all(cell.split()[0] in ("0", NO_FIGURE) for cell in cells)
            if not (label in _SHOWN_ONLY_IF_ANY and is_empty):
                table.add_row(label, *map(_plain, cells))
        table.add_section()


def _notes(summary: Summary, all_checks: bool) -> Iterator[str]:
    if summary.sandbox == "local":
        yield "Local sandbox: mounts, network and limits were not enforced."
    if summary.absent_corpora:
        yield f"Absent, so not competing for the page: {', '.join(summary.absent_corpora)}."
    if summary.tokenizer is None:
        yield "Tokens are unknown: the run had no o200k_base vocabulary."
    for task, reason in summary.void_tasks.items():
        yield f"Task {task} is void: {reason}"
    for name, arm in summary.arms.items():
        if arm.reason:
            yield f"{name} {'is void' if arm.status == 'void' else 'failed'}: {arm.reason}"
        yield from (f"{name}: {warning}" for warning in arm.warnings)
        if arm.status == "ok" and _is_sampled(summary):
            yield from (
                f"{name}: {figure} is unknown: {why}"
                for figure, why in arm.resources.unknown.items()
                if arm.provider == "cuda" or "gpu" not in figure
            )
        if arm.checks and (all_checks or arm.provider):
            yield f"Proof of {name}:"
            for check in arm.checks:
                yield f"  {'pass' if check.passed else 'FAIL'}  {check.name}: {check.detail}"
