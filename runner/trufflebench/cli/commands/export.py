import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from trufflebench.errors import InputError, Problems

Source = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's directory, or `latest`. RUN:ARM picks an arm.")
]
Format = Annotated[Literal["trec", "csv"], typer.Option("--format", help="What to write.")]
Out = Annotated[
    Path | None,
    typer.Option(
        "--out", metavar="DIR", help="Where to write. [default: RUN/trec, or stdout for CSV]"
    ),
]


def export(run: Source, kind: Format = "csv", out: Out = None) -> None:
    """Write a run's task rows as CSV, or its labels and rankings as TREC files.

    Prints the paths that it wrote. Exit 2 if a part of the run is unreadable; the rest is written.
    """
    from trufflebench.experiment.exporting import CSV_FILE, export_run

    problems = Problems()
    directory, files = export_run(run, kind, problems)
    if kind == "csv" and out is None:
        sys.stdout.write(files[CSV_FILE])
    else:
        _write(out or directory / "trec", files)
    problems.raise_if_any()


def _write(directory: Path, files: dict[str, str]) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (directory / name).write_text(text, encoding="utf-8")
            print(directory / name)
    except OSError as error:
        raise InputError(
            f"{directory}: cannot be written ({error.strerror}). Name another directory with --out."
        ) from error
