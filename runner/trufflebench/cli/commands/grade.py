from pathlib import Path
from typing import Annotated

import typer

from trufflebench.cli import options

RunDirectory = Annotated[Path, typer.Argument(metavar="RUN", help="A run's directory.")]
Roots = Annotated[
    list[str] | None,
    typer.Option(
        "--root",
        metavar="NAME=DIR",
        help="Where that corpus is, for a run of format 1. Repeatable.",
    ),
]


def grade(
    run: RunDirectory,
    roots: Roots = None,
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
