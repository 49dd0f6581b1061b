from typing import Annotated

import typer

from trufflebench.cli import options


def rerun(
    run: options.Run,
    trials: Annotated[
        list[str],
        typer.Argument(metavar="TRIAL", help="As summary.json names them, such as A03."),
    ],
    arm: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose trials, if the run has several.")
    ] = None,
    checks: options.Checks = False,
    as_json: options.AsJson = False,
) -> None:
    """Run agent trials again. Each rerun is kept beside its original, which still counts.

    Also finishes whatever else the run has left. Exit codes are those of `run`.
    """
    from trufflebench.cli.results import finish
    from trufflebench.tools.reruns import rerun_trials

    finish(*rerun_trials(run, arm, trials), as_json=as_json, checks=checks)
