import sys
from pathlib import Path
from typing import Annotated

import typer

from trufflebench.cli import options
from trufflebench.support.errors import Problems
from trufflebench.support.progress import printable


def export(
    runs: Annotated[
        list[str],
        typer.Argument(metavar="RUN", help="A run's directory, or `latest`. RUN:ARM picks an arm."),
    ],
    kind: Annotated[
        str,
        typer.Option("--format", metavar="NAME", help="csv, or a workload's: trec, agent-result."),
    ] = "csv",
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where to write. [default: stdout for CSV, RUN/trec, or RUN]"
        ),
    ] = None,
    grader: options.Grader = None,
    force: options.Force = False,
) -> None:
    """Write runs as CSV, or one as TREC files or as upstream's agent_result.json.

    Prints the paths that it wrote. Exit 2 if a part of the run is unreadable; the rest is written.
    """
    from trufflebench.record.run import RUN_FILE
    from trufflebench.runs.exporting import CSV_FILE, export_outputs, export_runs, write_files

    problems = Problems()
    default, files = export_runs(runs, kind, problems, grader)
    if kind == "csv" and out is None:
        sys.stdout.write(printable(files[CSV_FILE]) if sys.stdout.isatty() else files[CSV_FILE])
    else:
        folder, belongs_in_run = out or default, kind != "csv" and (default / RUN_FILE).is_file()
        outputs = export_outputs(folder, force=force, belongs_in_run=belongs_in_run)
        write_files(outputs, folder, files)
    problems.raise_if_any()
