import sys
from pathlib import Path
from typing import Annotated

import typer

from trufflebench.cli import options
from trufflebench.support import progress
from trufflebench.support.errors import InputError

DEFAULT_PAGE = Path("history.html")


def history(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN", help="Runs' directories, in any order.")
    ],
    pinned: Annotated[
        str | None,
        typer.Option(
            metavar="ARM", help="Judge times against this arm's. [default: one that never changes]"
        ),
    ] = None,
    allow_drift: options.AllowDrift = False,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html",
            help=f"Where to write the page. [default: {DEFAULT_PAGE}, unless --json]",
        ),
    ] = None,
    as_json: options.AsJson = False,
    force: options.Force = False,
) -> None:
    """Find where figures changed over many runs.

    Exits with 2 if a run is unreadable. The others are still shown.
    """
    from rich.console import Console

    from trufflebench.record.run import render_record
    from trufflebench.report.html.document import check_report
    from trufflebench.report.html.history_page import write_history
    from trufflebench.report.terminal import print_history
    from trufflebench.runs.history.reading import read_history

    if report := report or (None if as_json else DEFAULT_PAGE):
        check_report(report, force=force)
    found = read_history(runs, pinned, allow_drift=allow_drift)
    if as_json:
        sys.stdout.write(render_record(found))
    else:
        print_history(found, Console())
    if report:
        write_history(found, report, force=force)
        progress.log.info("The page is %s", report)
    if found.unreadable:
        raise InputError(*found.unreadable)
