"""A page as one file, with its styles and scripts inside and a policy that forbids any request."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from trufflebench.record.run import REPORT_FILE, RUN_FILE
from trufflebench.report import comparison_wording as wording
from trufflebench.report import loss_wording, ranking_wording
from trufflebench.report.html.drawing import SIZE
from trufflebench.report.html.text import script_json, visible
from trufflebench.report.presentation import NO_FIGURE, Section
from trufflebench.support.errors import InputError
from trufflebench.support.outputs import DERIVING, Outputs
from trufflebench.verdicts.ranking import FEW_ARMS


def check_report(path: Path, *, force: bool = False) -> None:
    if path.suffix not in (".html", ".htm"):  # or --force could replace one of a run's records
        raise InputError(f"{path}: is no name for a report. End it in .html.")
    _outputs(path, force).check(path)


def write_page(
    path: Path, template: str, scripts: Sequence[str], force: bool, **variables: Any
) -> None:
    sources = list(map(_asset, scripts))
    page = _environment().get_template(template)
    parts = page.generate(
        style=_asset("report.css"), scripts=sources, policy=_policy(sources), **variables
    )
    _outputs(path, force).write({path: b"".join(map(str.encode, parts))})


def render_section(section: Section) -> Markup:
    return Markup(_template(section.template.read_text(encoding="utf-8")).render(section.variables))


def _outputs(path: Path, force: bool) -> Outputs:
    is_a_runs = path.name == REPORT_FILE and path.with_name(RUN_FILE).is_file()
    return Outputs(DERIVING, force, owns_names=is_a_runs)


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
    environment.globals.update(
        wording=wording,
        loss_wording=loss_wording,
        ranking_wording=ranking_wording,
        no_figure=NO_FIGURE,
        few_arms=FEW_ARMS,
        plot_size=SIZE,
    )
    return environment


def _shown(value: Any) -> Any:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "assets" / name).read_text(encoding="utf-8"))


def _policy(scripts: list[Markup]) -> str:
    """No request, and no script but ours."""
    digests = (base64.b64encode(hashlib.sha256(it.encode()).digest()).decode() for it in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests) or "'none'"
    return (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
