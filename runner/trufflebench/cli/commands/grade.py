from pathlib import Path
from typing import Annotated

import typer

from trufflebench.cli import options


def grade(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's directory.")],
    roots: options.Roots = None,
    checks: options.Checks = False,
    as_json: options.AsJson = False,
    force: options.Force = False,
) -> None:
    """Recompute a run's summary.json from its raw events.

    Needs only the run's directory, and writes nothing if that has lost any of its lines.
    Exit codes are those of `run`.
    """
    from trufflebench.cli.results import finish
    from trufflebench.runs.regrade import regrade

    summary = regrade(run, options.named_paths("--root", roots), force=force)
    finish(run, summary, as_json=as_json, checks=checks)
