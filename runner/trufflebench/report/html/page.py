"""The sections of a comparison's report, in their order."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from trufflebench.report import comparison_wording as wording
from trufflebench.report import ranking_wording
from trufflebench.report.figures import (
    comparison_table,
    filled,
    group_sections,
    group_table,
    mean_rows,
)
from trufflebench.report.html import provenance
from trufflebench.report.html.charts import pareto_charts, recall_charts
from trufflebench.report.html.document import render_section, write_page
from trufflebench.report.html.findings import effect_findings, findings
from trufflebench.report.html.resource_charts import resource_charts
from trufflebench.report.html.stored import StoredArm, read_arms
from trufflebench.report.html.task_grids import task_grids
from trufflebench.report.html.timeline import Timelines
from trufflebench.report.presentation import Presentations, Section
from trufflebench.report.publishing import published_command
from trufflebench.support import progress
from trufflebench.support.errors import Problems
from trufflebench.tasks.task import GROUPINGS
from trufflebench.verdicts.comparison import Comparison, TableRow


def write_report(
    comparison: Comparison,
    presentations: Presentations,
    path: Path,
    *,
    force: bool = False,
    timelines: Timelines | None = None,
) -> None:
    """What cannot be read from the arms' directories is named on the page, and the rest shown."""
    problems = Problems()
    arms = read_arms(comparison, problems, timelines)
    shown = [
        (it, render_section(it)) for it in sections_of(comparison, arms, presentations, problems)
    ]
    unreadable = list(dict.fromkeys([*comparison.unreadable, *problems.found]))
    for problem in unreadable:
        progress.log.warning("The report is incomplete: %s", problem)
    write_page(
        *(path, "page.html", ["tasks.js"], force),
        comparison=comparison.model_copy(update={"unreadable": unreadable}),
        arms=arms,
        started=sorted({arm.run.started_at[:10] for arm in arms if arm.run}),
        sections=shown,
    )


def sections_of(
    comparison: Comparison,
    arms: Sequence[StoredArm],
    presentations: Presentations,
    problems: Problems,
) -> Iterator[Section]:
    """In order. The workloads' own come after those that all of them share."""
    table, ranking = comparison_table(comparison, presentations), comparison.ranking
    is_led = ranking_wording.leads(comparison)
    charts = pareto_charts(ranking, arms) if ranking else []
    ranked = _section(
        "ranking",
        "Ranking",
        comparison=comparison,
        by_name={arm.name: arm for arm in arms},
        choices=ranking_wording.choices(ranking, published_command),
        charts=charts,
    )
    if is_led:
        yield ranked
    yield _section(
        "verdicts",
        "Verdicts",
        comparison=comparison,
        findings=[*findings(comparison, arms, table), *effect_findings(comparison, arms)],
        footnotes=[
            *wording.footnotes(comparison, is_brief=is_led),
            *(f"{it.heading}. {' '.join(it.notes)}" for it in comparison.effects),
        ],
    )
    if ranking and not is_led:
        yield ranked
    yield _section(
        "figures",
        "Figures",
        arms=arms,
        table=[*table, *group_sections(comparison, presentations)],
        folded=_folded_tables(comparison, presentations),
    )
    if charts := recall_charts(arms, presentations):
        yield _section("recall", "Recall by tokens", charts=charts)
    yield from _tasks(comparison, arms, presentations)
    own = (section for it in presentations for section in it.sections(comparison, arms, problems))
    yield from {section.name: section for section in own}.values()
    if readings := resource_charts(arms):
        yield _section("resources", "Resources", readings=readings, arms=arms)
    yield _proof(arms)


def _folded_tables(
    comparison: Comparison, presentations: Presentations
) -> dict[str, list[list[TableRow]]]:
    """Further tables, by title. There are none if the first table has every figure."""
    metrics = [it for of in presentations for it in of.metrics]
    columns, tables = [arm.figures for arm in comparison.arms], {}
    if any(it.by_default == "hidden" and it.name in of.means for it in metrics for of in columns):
        tables["Every metric"] = [filled(mean_rows(metrics, columns, comparison.metric_labels))]
    for grouping in GROUPINGS:
        if len(sections := group_table(comparison, grouping, metrics)) > 1:
            tables[f"Every metric, by {grouping}"] = sections
    return tables


def _section(name: str, title: str, **variables: Any) -> Section:
    return Section(name, title, files(__package__) / f"templates/sections/{name}.html", variables)


def _tasks(
    comparison: Comparison, arms: Sequence[StoredArm], presentations: Presentations
) -> Iterator[Section]:
    """A change that no grid shows is listed, as are those of upstream's files."""
    grids = list(task_grids(arms, comparison, presentations))
    in_grid = {grid.workload: {arm.name for arm in grid.arms} for grid in grids}
    changes = [
        it
        for it in comparison.task_changes
        if not {it.arm, it.baseline} <= in_grid.get(it.workload, set())
    ]
    if grids or changes:
        yield _section("tasks", "Tasks", grids=grids, changes=changes)


def _proof(arms: Sequence[StoredArm]) -> Section:
    runs = {arm.compared.source: arm.run for arm in arms if arm.run}
    return _section(
        "proof",
        "Proof",
        arms=[(arm, provenance.arm_facts(arm)) for arm in arms],
        runs=[
            (source, run, provenance.repeat_command(run), provenance.run_facts(run))
            for source, run in runs.items()
        ],
    )
