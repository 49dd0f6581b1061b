from pathlib import Path
from typing import Annotated

import typer

from trufflebench.cli import options


def _places(option: str, metavar: str, text: str) -> typer.models.OptionInfo:
    info: typer.models.OptionInfo = typer.Option(
        option, metavar=metavar, help=f"{text} Repeatable."
    )
    return info


def reproduce(
    run: options.Run,
    out: options.Out = None,
    roots: Annotated[
        list[str] | None, _places("--root", "NAME=DIR", "Where that corpus is.")
    ] = None,
    binaries: options.Binaries = None,
    sources: Annotated[
        list[str] | None,
        _places("--source", "BUILD=DIR_OR_URL", "Where that build's repository is."),
    ] = None,
    inference: Annotated[
        list[str] | None, _places("--inference", "ARM=FILE", "Where that arm's inference file is.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The run's config, for its agent and its relative paths."
        ),
    ] = None,
    resume: options.Resume = False,
) -> None:
    """Run a stored run again, with the same commits, snapshots, models and settings.

    Exits with 0 if it was reproduced, 1 if anything differs, and 2 if something cannot be had.
    """
    from trufflebench.support.progress import printable
    from trufflebench.tools.reproduce.outcome import reproduce_run
    from trufflebench.tools.reproduce.request import Supplied

    supplied = Supplied(
        config,
        options.named_paths("--root", roots),
        options.named_paths("--binary", binaries),
        options.named_values("--source", sources),
        options.named_paths("--inference", inference),
    )
    outcome = reproduce_run(run, supplied, out, resume=resume)
    for line in (*outcome.notes, *outcome.differences):
        typer.echo(printable(line))
    verdict = "was not reproduced" if outcome.differences else "was reproduced"
    typer.echo(printable(f"The new run is in {outcome.directory}. {run} {verdict}."))
    raise typer.Exit(1 if outcome.differences else 0)
