import sys
from pathlib import Path
from typing import Annotated

import typer

from trufflebench.cli import options

Arm = Annotated[str, typer.Option("--arm", metavar="NAME", help="An arm built from source.")]
Good = Annotated[str, typer.Option("--good", metavar="REV", help="The older end.")]
Bad = Annotated[str, typer.Option("--bad", metavar="REV", help="The newer end.")]
Tasks = Annotated[
    list[str] | None,
    typer.Option("--task", metavar="ID", help="Measure only this task, or glob. Repeatable."),
]
Metric = Annotated[
    str | None,
    typer.Option(
        "--metric",
        metavar="NAME",
        help="Such as file_recall_at_10. With --task, by default a score that parts the ends.",
    ),
]
Skip = Annotated[
    list[str] | None,
    typer.Option("--skip", metavar="REV", help="Do not build this commit. Repeatable."),
]
FirstParent = Annotated[
    bool, typer.Option("--first-parent", help="Take each merge as one commit, with its branch.")
]
Out = Annotated[
    Path | None,
    typer.Option(
        "--out",
        metavar="DIR",
        help="Where its runs are kept. [default: results/bisect-CONFIG-ARM-HASH]",
    ),
]


def bisect(
    config: options.ConfigPath,
    arm: Arm,
    good: Good,
    bad: Bad,
    tasks: Tasks = None,
    metric: Metric = None,
    skip: Skip = None,
    first_parent: FirstParent = False,
    out: Out = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Find the commit that made a task or a metric worse. Run it again to resume.

    Exits with 0 if it names one commit, 1 if it cannot or a task is void, 2 on bad input or an
    unfit host, and 130 if interrupted.
    """
    from trufflebench.execution.selection import Request
    from trufflebench.record.run import render_record
    from trufflebench.support import progress
    from trufflebench.tools.bisect.controller import run_bisection
    from trufflebench.tools.bisect.history import Revisions
    from trufflebench.tools.bisect.rendering import render_bisection

    directory, bisection = run_bisection(
        Request(config, [arm], tasks or (), out=out),
        Revisions(good, bad, tuple(skip or ()), first_parent),
        metric,
        force=force,
    )
    sys.stdout.write(render_record(bisection) if as_json else render_bisection(bisection))
    progress.log.info("Results are in %s", directory)
    raise typer.Exit(0 if bisection.passed else 1)
