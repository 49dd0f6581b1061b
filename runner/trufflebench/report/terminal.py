"""A run's summary as one table, with all that qualifies it underneath."""

from collections.abc import Callable, Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trufflebench.formats.summary import ArmSummary, Summary
from trufflebench.progress import printable

_NO_FIGURE = "-"


def _fixed(value: float | None, digits: int, unit: str = "", scale: float = 1) -> str:
    return _NO_FIGURE if value is None else f"{value * scale:,.{digits}f}{unit}"


def _mebibytes(size: int | None) -> str:
    return _fixed(size, 0, " MiB", 2**-20)


def _share(part: int | None, whole: int | None) -> str:
    return _NO_FIGURE if part is None else f"{part} of {whole}"


def _build(arm: ArmSummary) -> str:
    build = arm.build
    if build.baseline:
        return f"baseline {build.baseline}"
    if build.commit:
        return build.commit[:8] + ("+edits" if build.worktree_sha256 else "")
    return f"sha {build.binary_sha256[:8]}"


def _tokens_per_task(arm: ArmSummary) -> str:
    usage = arm.retrieval.usage
    if usage is None or usage.tokenizer is None:
        return _NO_FIGURE
    mean = usage.emitted_tokens_lower_bound / arm.retrieval.graded_tasks
    return (">= " if usage.token_cost_censored else "") + _fixed(mean, 0)


def _search_time(arm: ArmSummary, percentile: str) -> str:
    return _fixed(getattr(arm.retrieval.search_latency, percentile, None), 0, " ms", 1000)


def _gpu_memory(arm: ArmSummary) -> str:
    over_idle = arm.resources.peak_gpu_memory_source == "device_over_idle"
    return _mebibytes(arm.resources.peak_gpu_memory_bytes) + (" over idle" if over_idle else "")


_Rows = dict[str, Callable[[ArmSummary], str]]

_IDENTITY: _Rows = {"Build": _build, "Status": lambda arm: arm.status}
_QUALITY: _Rows = {
    "File Recall@5": lambda arm: _fixed(arm.retrieval.mean_file_recall_at_5, 3),
    "File Recall@10": lambda arm: _fixed(arm.retrieval.mean_file_recall_at_10, 3),
    "MRR": lambda arm: _fixed(arm.retrieval.mrr, 3),
    "Top-1": lambda arm: _fixed(arm.retrieval.top_1, 3),
    "Hits on the page": lambda arm: _fixed(arm.retrieval.mean_hits_emitted, 1),
    "Missed tasks": lambda arm: _share(arm.retrieval.misses, arm.retrieval.graded_tasks),
    "Labels seen in part": lambda arm: _share(
        arm.retrieval.label_overlap_count, arm.retrieval.relevant_total
    ),
    "Labels evidenced": lambda arm: _share(
        arm.retrieval.source_evidenced, arm.retrieval.relevant_total
    ),
}
_COST: _Rows = {
    "Tokens per task": _tokens_per_task,
    "Search p50": lambda arm: _search_time(arm, "p50_seconds"),
    "Search p95": lambda arm: _search_time(arm, "p95_seconds"),
    "Peak memory": lambda arm: _mebibytes(arm.resources.peak_rss_bytes),
    "CPU time": lambda arm: _fixed(arm.resources.cpu_seconds, 1, " s"),
}
_GPU_COST: _Rows = {
    "Peak GPU memory": _gpu_memory,
    "GPU energy": lambda arm: _fixed(arm.resources.gpu_energy_joules, 0, " J"),
    "  of which idle": lambda arm: _fixed(arm.resources.gpu_idle_energy_joules, 0, " J"),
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
    rows = next(iter(summary.arms.values())).retrieval.tasks
    tasks = len(rows) - len(summary.void_tasks)
    facts = [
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
    has_cuda = any(arm.provider == "cuda" for arm in summary.arms.values())
    for section in (_IDENTITY, _QUALITY, _COST | (_GPU_COST if has_cuda else {})):
        for label, figure in section.items():
            table.add_row(label, *(_plain(figure(arm)) for arm in summary.arms.values()))
        table.add_section()
    return table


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
        if arm.status == "ok":
            yield from (
                f"{name}: {figure} is unknown: {why}"
                for figure, why in arm.resources.unknown.items()
                if arm.provider == "cuda" or "gpu" not in figure
            )
        if arm.checks and (all_checks or arm.provider):
            yield f"Proof of {name}:"
            for check in arm.checks:
                yield f"  {'pass' if check.passed else 'FAIL'}  {check.name}: {check.detail}"
