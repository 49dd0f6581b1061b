"""Puts the sections, the styles and the scripts into one file."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from trufflebench.record.run import REPORT_FILE, RUN_FILE
from trufflebench.report import comparison_wording as wording
from trufflebench.report import loss_wording
from trufflebench.report.figures import (
    comparison_table,
    filled,
    group_sections,
    group_table,
    mean_rows,
)
from trufflebench.report.html import provenance
from trufflebench.report.html.charts import cost_charts, recall_charts
from trufflebench.report.html.findings import effect_findings, findings
from trufflebench.report.html.resource_charts import resource_charts
from trufflebench.report.html.stored import StoredArm, read_arms
from trufflebench.report.html.task_grids import task_grids
from trufflebench.report.html.text import script_json, visible
from trufflebench.report.presentation import NO_FIGURE, Presentations, Section
from trufflebench.support import progress
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.outputs import DERIVING, Outputs
from trufflebench.tasks.task import GROUPINGS
from trufflebench.verdicts.comparison import Comparison, TableRow


def check_report(path: Path, *, force: bool = False) -> None:
    if path.suffix not in (".html", ".htm"):  # or --force could replace one of a run's records
        raise InputError(f"{path}: is no name for a report. End it in .html.")
    _outputs(path, force).check(path)


def write_report(
    comparison: Comparison, presentations: Presentations, path: Path, *, force: bool = False
) -> None:
    """What cannot be read from the arms' directories is named on the page, and the rest shown."""
    _outputs(path, force).write({path: _render(comparison, presentations).encode()})


def _outputs(path: Path, force: bool) -> Outputs:
    is_a_runs = path.name == REPORT_FILE and path.with_name(RUN_FILE).is_file()
    return Outputs(DERIVING, force, owns_names=is_a_runs)


def _render(comparison: Comparison, presentations: Presentations) -> str:
    problems = Problems()
    arms = read_arms(comparison, problems)
    shown = [
        (it, Markup(_template(it.template.read_text(encoding="utf-8")).render(it.variables)))
        for it in _sections(comparison, arms, presentations, problems)
    ]
    unreadable = list(dict.fromkeys([*comparison.unreadable, *problems.found]))
    for problem in unreadable:
        progress.log.warning("The report is incomplete: %s", problem)
    comparison = comparison.model_copy(update={"unreadable": unreadable})
    scripts = [_asset("tasks.js"), _plotly(), _asset("charts.js")]
    return (
        _environment()
        .get_template("page.html")
        .render(
            comparison=comparison,
            arms=arms,
            started=sorted({arm.run.started_at[:10] for arm in arms if arm.run}),
            sections=shown,
            style=_asset("report.css"),
            scripts=scripts,
            policy=_policy(scripts),
        )
    )


def _sections(
    comparison: Comparison,
    arms: Sequence[StoredArm],
    presentations: Presentations,
    problems: Problems,
) -> Iterator[Section]:
    """In order. The workloads' own come after those that all of them share."""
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
    yield _section(
        "figures",
        "Quality and cost",
        arms=arms,
        table=[*table, *group_sections(comparison, presentations)],
        folded=_folded_tables(comparison, presentations),
        charts=charts,
    )
    if charts := recall_charts(arms, presentations):
        yield _section("recall", "Recall by tokens", charts=charts)
    yield from _tasks(comparison, arms, presentations)
    own = (section for it in presentations for section in it.sections(comparison, arms, problems))
    yield from {section.name: section for section in own}.values()
    if readings := resource_charts(arms):
        yield _section("resources", "Resources", readings=readings)
    yield _proof(arms)


def _folded_tables(
    comparison: Comparison, presentations: Presentations
) -> dict[str, list[list[TableRow]]]:
    """By title. There are none if the first table has said it all."""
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


@cache
def _template(source: str) -> Template:
    return _environment().from_string(source)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["script_json"] = script_json
    environment.globals.update(wording=wording, loss_wording=loss_wording, no_figure=NO_FIGURE)
    return environment


def _shown(value: Any) -> Any:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "assets" / name).read_text(encoding="utf-8"))


def _plotly() -> Markup:
    """Read as a file, since importing `plotly.offline` would take longer than a small report."""
    bundle = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    return Markup(Path(str(bundle)).read_text(encoding="utf-8"))


def _policy(scripts: list[Markup]) -> str:
    """No request, and no script but ours. Plotly writes its styles inline."""
    digests = (base64.b64encode(hashlib.sha256(it.encode()).digest()).decode() for it in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
