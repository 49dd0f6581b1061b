"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from trufflebench.support.errors import InputError

ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="The TOML config.")]
Run = Annotated[str, typer.Argument(metavar="RUN", help="A run's directory, or `latest`.")]
Arms = Annotated[
    list[str] | None,
    typer.Option("--arm", metavar="NAME", help="Only this arm or sweep. Repeatable."),
]
Tasks = Annotated[
    list[str] | None,
    typer.Option("--task", metavar="GLOB", help="Only tasks whose id matches. Repeatable."),
]
ExcludedTasks = Annotated[
    list[str] | None,
    typer.Option("--exclude-task", metavar="GLOB", help="Not tasks whose id matches. Repeatable."),
]
ManifestPath = Annotated[
    Path | None,
    typer.Option("--manifest", metavar="FILE", help="These tasks, in place of the config's."),
]
Binaries = Annotated[
    list[str] | None,
    typer.Option(
        "--binary", metavar="BUILD=PATH", help="Use this file for that build. Repeatable."
    ),
]
SandboxChoice = Annotated[
    Literal["docker", "local"],
    typer.Option("--sandbox", help="`local` needs no Docker, and enforces no isolation."),
]
Out = Annotated[
    Path | None,
    typer.Option(
        "--out", metavar="DIR", help="The run's directory. [default: results/TIME-CONFIG]"
    ),
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Finish the run in --out, or else the config's newest.")
]
Reindex = Annotated[
    bool, typer.Option("--reindex", help="Index again although a cache is kept, and measure that.")
]
ReuseCache = Annotated[
    bool, typer.Option("--reuse-cache", help="Start from the index of the build's previous binary.")
]
Grader = Annotated[
    str | None,
    typer.Option("--grader", metavar="NAME", help="Use only this person's or model's scores."),
]
Roots = Annotated[
    list[str] | None,
    typer.Option(
        "--root", metavar="NAME=DIR", help="Where a format-1 run's corpus is now. Repeatable."
    ),
]
AllowDrift = Annotated[
    bool,
    typer.Option("--allow-drift", help="Compare across manifests or corpus states, and say so."),
]
Checks = Annotated[bool, typer.Option("--checks", help="List the proof of lexical arms too.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace a file that was edited, or is not this command's.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")]


def named_paths(option: str, assignments: list[str] | None) -> dict[str, Path]:
    return {name: Path(it).expanduser() for name, it in named_values(option, assignments).items()}


def named_values(option: str, assignments: list[str] | None) -> dict[str, str]:
    values = {}
    for assignment in assignments or ():
        name, _, value = assignment.partition("=")
        if not name or not value or name in values:
            raise InputError(f"{option}: cannot use {assignment!r}. Write NAME=PATH, once a name.")
        values[name] = value
    return values
