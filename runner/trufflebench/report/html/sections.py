"""The report's sections, in order. The workloads' own come after those that all of them share."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any

from trufflebench.report import comparison_wording as wording
from trufflebench.report.figures import comparison_table
from trufflebench.report.html import provenance
from trufflebench.report.html.cost_charts import cost_charts
from trufflebench.report.html.findings import effect_findings, findings
from trufflebench.report.html.recall_charts import recall_charts
from trufflebench.report.html.resource_charts import resource_charts
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.html.task_grids import task_grids
from trufflebench.report.presentation import Presentations, Section
from trufflebench.support.errors import Problems
from trufflebench.verdicts.comparison import Comparison


def sections(
    comparison: Comparison,
    arms: Sequence[StoredArm],
    presentations: Presentations,
    problems: Problems,
) -> Iterator[Section]:
    table = comparison_table(comparison, presentations)
    yield _section(
        "verdicts",
        "Verdicts",
        findings=[*findings(comparison, arms, table), *effect_findings(comparison, arms)],
        footnotes=[
            *wording.footnotes(comparison),
            *(f"{it.heading}. {' '.join(it.notes)}" for it in comparison.effects),
        ],
    )
    charts = cost_charts(comparison, arms, presentations)
    yield _section("figures", "Quality and cost", arms=arms, table=table, charts=charts)
    if charts := recall_charts(arms, presentations):
        yield _section("recall", "Recall by tokens", charts=charts)
    yield from _tasks(comparison, arms, presentations)
    own = (section for it in presentations for section in it.sections(comparison, arms, problems))
    yield from {section.name: section for section in own}.values()
    if readings := resource_charts(arms):
        yield _section("resources", "Resources", readings=readings)
    yield _proof(arms)


def _section(name: str, title: str, **variables: Any) -> Section:
    return Section(name, title, files(__package__) / f"templates/sections/{name}.html", variables)


def _tasks(
    comparison: Comparison, arms: Sequence[StoredArm], presentations: Presentations
) -> Iterator[Section]:
    """A change that no grid shows is listed, as are those of upstream's files."""
    grids = list(task_grids(arms, comparison.baseline, presentations))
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
