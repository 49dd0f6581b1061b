import sys
from pathlib import Path
from typing import Annotated

import typer

from trufflebench.cli import options


def bisect(
    config: options.ConfigPath,
    arm: Annotated[str, typer.Option(metavar="NAME", help="An arm built from source.")],
    good: Annotated[str, typer.Option(metavar="REV", help="The older end.")],
    bad: Annotated[str, typer.Option(metavar="REV", help="The newer end.")],
    tasks: Annotated[
        list[str] | None,
        typer.Option("--task", metavar="ID", help="Measure only this task, or glob. Repeatable."),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Such as file_recall_at_10. With --task, by default a score that parts the ends.",
        ),
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="REV", help="Do not build this commit. Repeatable.")
    ] = None,
    first_parent: Annotated[
        bool, typer.Option("--first-parent", help="Take each merge as one commit, with its branch.")
    ] = False,
    either_order: Annotated[
        bool, typer.Option("--either-order", help="Swap the ends if --bad is the older.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where its runs are kept. [default: results/bisect-CONFIG-ARM-HASH]"
        ),
    ] = None,
    reuse_cache: options.ReuseCache = False,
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
        Request(config, [arm], tasks or (), out=out, reuse_cache=reuse_cache),
        Revisions(good, bad, tuple(skip or ()), first_parent, either_order),
        metric,
        force=force,
    )
    sys.stdout.write(render_record(bisection) if as_json else render_bisection(bisection))
    progress.log.info("Results are in %s", directory)
    raise typer.Exit(0 if bisection.passed else 1)
