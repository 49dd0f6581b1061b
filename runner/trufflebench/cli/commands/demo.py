from typing import Annotated

import typer

from trufflebench.cli import options


def demo(
    semantic: Annotated[
        bool,
        typer.Option(
            "--semantic", help="Add an embedding arm and a reranking arm, on a GPU if any."
        ),
    ] = False,
    arms: options.Arms = None,
    tasks: options.Tasks = None,
    sandbox: options.SandboxChoice = "docker",
    out: options.Out = None,
    resume: options.Resume = False,
    reindex: options.Reindex = False,
    checks: options.Checks = False,
    as_json: options.AsJson = False,
) -> None:
    """Run ripgrep and the two built-in engines over three real projects."""
    from trufflebench.cli.results import finish
    from trufflebench.execution.controller import conduct
    from trufflebench.execution.selection import Request
    from trufflebench.tools.demo import demo_config, semantic_arms

    request = Request(
        demo_config(),
        arms or (),
        tasks or (),
        added_arms=semantic_arms() if semantic else {},
        sandbox=sandbox,
        out=out,
        resume=resume,
        reindex=reindex,
        verb=("demo", "--semantic") if semantic else ("demo",),
    )
    finish(*conduct(request), as_json=as_json, checks=checks)
