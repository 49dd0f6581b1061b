from pathlib import Path
from typing import Annotated

import typer

from trufflebench.cli import options
from trufflebench.support.errors import InputError


def report(
    run: options.Run,
    baseline: Annotated[
        str | None, typer.Option(metavar="ARM", help="[default: the first arm that is ok]")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where to write it. [default: RUN/report.html]"),
    ] = None,
    force: options.Force = False,
) -> None:
    """Write a run's report.html again, and print its path."""
    from trufflebench.record.run import REPORT_FILE
    from trufflebench.report.html.document import check_report
    from trufflebench.report.html.page import write_report
    from trufflebench.runs.comparing import compare_sources, presentations
    from trufflebench.runs.naming import split_source
    from trufflebench.support.progress import printable

    source, _ = split_source(run, announces=False)
    if out is None and not source.is_dir():
        raise InputError(f"{source}: is not a run's directory. Name one, or pass --out FILE.")
    path = out or source / REPORT_FILE
    check_report(path, force=force)
    write_report(compare_sources([run], baseline), presentations(), path, force=force)
    print(printable(str(path)))
