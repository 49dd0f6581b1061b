"""The table of figures, with one column for each arm: a run's own, and a comparison's."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from trufflebench.record.run import BuildRecord
from trufflebench.record.summary import ArmSummary
from trufflebench.report.comparison_wording import counted
from trufflebench.report.presentation import (
    MEBIBYTES,
    NO_FIGURE,
    Cost,
    Presentation,
    Presentations,
    Row,
    Unit,
    fixed,
)
from trufflebench.tasks.task import GROUPINGS
from trufflebench.verdicts.comparison import ComparedArm, Comparison, Figures, Group, TableRow
from trufflebench.verdicts.metrics import Metric

_MOST_GROUPS_LISTED = 6


def _gpu_memory(arm: ArmSummary) -> str:
    over_idle = arm.resources.peak_gpu_memory_source == "device_over_idle"
    return MEBIBYTES.text(arm.resources.peak_gpu_memory_bytes) + (" over idle" if over_idle else "")


def _cores(arm: ArmSummary) -> str:
    cores = arm.resources.usable_cores
    return NO_FIGURE if cores is None else f"{cores:g}"


# Tables show it only for want of peak memory, as in a run of 0.1.0.
_SUMMED_RSS: Cost[ArmSummary] = Cost(
    "peak_rss_bytes",
    "Peak RSS, summed",
    MEBIBYTES,
    lambda it: it.resources.peak_rss_bytes,
    group="memory",
    is_stand_in=True,
)


class _ArmPresentation(Presentation[ArmSummary]):
    """The figures that an arm has whatever its workloads are."""

    rows = (
        # First, so that they stand next to the workloads' times.
        Row("Usable cores", _cores, is_headline=True),
        Row(
            "Throttled time",
            lambda it: fixed(it.resources.throttled_seconds, 2, "s"),
            is_headline=True,
        ),
        Cost(
            "peak_memory_bytes",
            "Peak memory",
            MEBIBYTES,
            lambda it: it.resources.peak_memory_bytes,
            group="memory",
        ),
        _SUMMED_RSS,
        Row("CPU time", lambda it: fixed(it.resources.cpu_seconds, 1, "s")),
        Cost(
            "index_bytes", "Index on disk", MEBIBYTES._replace(digits=1), lambda it: it.index_bytes
        ),
        Cost(
            "peak_gpu_memory_bytes",
            "Peak GPU memory",
            MEBIBYTES,
            lambda it: it.resources.peak_gpu_memory_bytes,
            group="GPU memory",
            describe=_gpu_memory,
        ),
        Row("GPU energy", lambda it: fixed(it.resources.gpu_energy_joules, 0, "J")),
        Row("  of which idle", lambda it: fixed(it.resources.gpu_idle_energy_joules, 0, "J")),
        Cost(
            "gpu_joules_per_query",
            "GPU energy per query",
            Unit("joules", "J", digits=2),
            lambda it: it.resources.gpu_joules_per_query,
            group="energy",
        ),
    )

    def part(self, arm: ArmSummary | None) -> ArmSummary | None:
        return arm

    def figures(self, part: ArmSummary | None) -> dict[str, Any]:
        return {"peak_gpu_memory_source": part and part.resources.peak_gpu_memory_source}


RESOURCES = _ArmPresentation("resources")


def with_figures(arm: ComparedArm, presentations: Presentations) -> ComparedArm:
    """Every workload's keys are there. Those of a workload that the arm did not run are null."""
    figures = dict(arm.figures)
    for it in (*presentations, RESOURCES):
        costs = {row.key: _value(row, it, arm) for row in it.rows if isinstance(row, Cost)}
        for key, value in (costs | it.figures(it.valid_part(arm.summary))).items():
            if figures.get(key) is None:
                figures[key] = value
    return arm.model_copy(update={"figures": Figures(**figures)})


def run_table(arms: Sequence[ComparedArm], presentations: Presentations) -> list[list[TableRow]]:
    """Every row. The heading above this table carries the labels."""
    sections = [_identity(arms)]
    for it in presentations:
        metrics = [] if it.has_effects else shown_metrics(it.metrics)
        means = mean_rows(metrics, [arm.figures for arm in arms], {})
        sections.append([*means, *_declared(it, it.rows, arms, None)])
    return [rows for section in sections if (rows := filled(section))]


def comparison_table(comparison: Comparison, presentations: Presentations) -> list[list[TableRow]]:
    arms, labels = comparison.arms, comparison.metric_labels
    return headline_table(arms, presentations, labels, comparison.tested)


def headline_table(
    arms: Sequence[ComparedArm],
    presentations: Presentations,
    labels: Mapping[str, str],
    tested: Container[str] = (),
) -> list[list[TableRow]]:
    """The headline rows, each with its label."""
    sections = [_identity(arms)]
    for it in (*presentations, RESOURCES):
        # A lone arm's means are shown with its effect, for both conditions.
        metrics = () if it.has_effects and len(arms) == 1 else shown_metrics(it.metrics, tested)
        means = mean_rows(metrics, [arm.figures for arm in arms], labels)
        headline = [row for row in it.rows if row.is_headline]
        sections.append([*means, *_declared(it, headline, arms, it.label)])
    return [rows for section in sections if (rows := filled(section))]


def headline_by_group(
    groups: Sequence[Group], presentations: Presentations, headline: str, label: str | None = None
) -> list[list[TableRow]]:
    """Short enough to follow any table: only the groupings that have a few groups."""
    metric = next((it for of in presentations for it in of.metrics if it.name == headline), None)
    if metric is None:  # a later release wrote the run
        return []
    sections, listed = [], []
    for grouping in GROUPINGS:
        own = [it for it in groups if it.by == grouping]
        rows = filled(
            TableRow(f"  {_named(it)}", [_mean_text(metric, of) for of in it.figures.values()])
            for it in own
        )
        # A language for each corpus would say the same twice.
        cells = sorted((it.tasks, *row.cells) for it, row in zip(own, rows, strict=False))
        if 1 < len(rows) <= _MOST_GROUPS_LISTED and cells not in listed:
            listed.append(cells)
            heading = TableRow(f"{metric.titled(label)} by {grouping}", [""] * len(rows[0].cells))
            sections.append([heading, *rows])
    return sections


def group_table(
    comparison: Comparison, grouping: str, metrics: Sequence[Metric]
) -> list[list[TableRow]]:
    """A section for each group."""
    sections = []
    for group in (it for it in comparison.groups if it.by == grouping):
        columns = list(group.figures.values())
        rows = filled(mean_rows(metrics, columns, comparison.metric_labels))
        heading = TableRow(f"{grouping.capitalize()} {_named(group)}", [""] * len(columns))
        sections.append([heading, *rows])
    return sections


def group_sections(
    comparison: Comparison, presentations: Presentations, asked: Sequence[str] = ()
) -> list[list[TableRow]]:
    """Every group of the groupings that were asked for, or else the headline's few."""
    if not asked:
        label = comparison.metric_labels.get(comparison.headline)
        return headline_by_group(comparison.groups, presentations, comparison.headline, label)
    metrics = shown_metrics((it for of in presentations for it in of.metrics), comparison.tested)
    return [section for by in asked for section in group_table(comparison, by, metrics)]


def _named(group: Group) -> str:
    return f"{group.name}, {counted(group.tasks, 'task')}"


def shown_metrics(metrics: Iterable[Metric], tested: Container[str] = ()) -> list[Metric]:
    return [it for it in metrics if it.by_default != "hidden" or it.name in tested]


def filled(rows: Iterable[TableRow]) -> list[TableRow]:
    """Without the rows that no column has a figure for."""
    return [row for row in rows if set(row.cells) != {NO_FIGURE}]


def mean_rows(
    metrics: Iterable[Metric], columns: Sequence[Figures], labels: Mapping[str, str | None]
) -> list[TableRow]:
    return [row for it in metrics for row in _mean_rows(it, columns, labels.get(it.name))]


def _mean_rows(metric: Metric, columns: Sequence[Figures], label: str | None) -> Iterator[TableRow]:
    yield TableRow(
        metric.titled(label),
        [_mean_text(metric, it) for it in columns],
        group=metric.unit if metric.kind == "cost" else None,
        unit=metric.unit,
        values=[it.means.get(metric.name) for it in columns],
        key=metric.name,
    )
    known = [it if metric.name in it.means else Figures() for it in columns]
    if metric.needs_full_page and any(it.short_pages for it in known):
        yield TableRow("  pages cut short by the budget", [fixed(it.short_pages) for it in known])
    if metric.by_default == "tested" and any(metric.name in it.query_blind for it in known):
        cells = [fixed(it.query_blind.get(metric.name), 3) for it in columns]
        yield TableRow("  query-blind", cells)


def _mean_text(metric: Metric, figures: Figures) -> str:
    mean = fixed(figures.means.get(metric.name), 3 if metric.kind == "score" else metric.digits)
    return f">= {mean}" if metric.name in figures.lower_bounds else mean


def _identity(arms: Sequence[ComparedArm]) -> list[TableRow]:
    return [
        TableRow("Build", [_build(it.build) if it.build else NO_FIGURE for it in arms]),
        TableRow("  with the stand-in model", list(map(_stand_ins, arms))),
        TableRow("Instructions", [(it.instructions_sha256 or NO_FIGURE)[:8] for it in arms]),
        TableRow("Status", [it.status for it in arms]),
    ]


def _stand_ins(arm: ComparedArm) -> str:
    """Without their owners, which the arm's warning gives."""
    return ", ".join(it.rpartition("/")[2] for it in arm.stand_ins.values()) or NO_FIGURE


def _build(build: BuildRecord) -> str:
    if build.baseline:
        return f"baseline {build.baseline}"
    if build.commit:
        return build.commit[:8] + ("+edits" if build.worktree_sha256 else "")
    if build.binary_sha256:
        return f"sha {build.binary_sha256[:8]}"
    # The longest name, since cocoindex-code also installs cocoindex.
    named = (it for it in build.packages if build.tool.startswith(it.split(":")[1]))
    return f"{build.tool} {build.packages.get(max(named, key=len, default=''), '')}".strip()


def _declared(
    owner: Presentation[Any],
    rows: Iterable[Row[Any] | Cost[Any]],
    arms: Sequence[ComparedArm],
    label: str | None,
) -> Iterator[TableRow]:
    for row in rows:
        title = f"{row.title} ({label})" if label else row.title
        is_mean = isinstance(row, Cost) and row.is_mean_of_tasks
        if any(arm.has_tasks_left_out for arm in arms) and not is_mean:
            title += " (whole run)"
        parts = [_part(row, owner, arm) for arm in arms]
        if row is _SUMMED_RSS and all(it.resources.peak_memory_bytes for it in parts if it):
            continue
        cells = [row.text(part) if part else NO_FIGURE for part in parts]
        if isinstance(row, Cost):
            values = [row.unit.scaled(_value(row, owner, arm)) for arm in arms]
            yield TableRow(title, cells, row.group, row.unit.name, values, row.key, row.is_stand_in)
        elif not row.is_rare or any(cell.split()[0] not in ("0", NO_FIGURE) for cell in cells):
            yield TableRow(title, cells)


def _part(row: Row[Any] | Cost[Any], owner: Presentation[Any], arm: ComparedArm) -> Any:
    if isinstance(row, Cost) and row.is_mean_of_tasks and arm.has_tasks_left_out:
        return None
    return owner.valid_part(arm.summary)


def _value(cost: Cost[Any], owner: Presentation[Any], arm: ComparedArm) -> float | None:
    part = _part(cost, owner, arm)
    return cost.read(part) if part else None
