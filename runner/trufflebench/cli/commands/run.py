from typing import Annotated, Literal

import typer

from trufflebench.cli import options
from trufflebench.support.errors import InputError


def run(
    config: options.ConfigPath,
    arms: options.Arms = None,
    tasks: options.Tasks = None,
    excluded_tasks: options.ExcludedTasks = None,
    manifest: options.ManifestPath = None,
    sandbox: options.SandboxChoice = "docker",
    executor: Annotated[
        Literal["local", "ray"],
        typer.Option("--executor", help="`ray` runs the passes on the cluster at RAY_ADDRESS."),
    ] = "local",
    out: options.Out = None,
    binaries: options.Binaries = None,
    resume: options.Resume = False,
    reindex: options.Reindex = False,
    reuse_cache: Annotated[
        bool,
        typer.Option("--reuse-cache", help="Start from the index of the build's previous binary."),
    ] = False,
    keep_going: Annotated[
        bool,
        typer.Option(
            "--keep-going", help="Capture a void arm's tasks too. It is still not scored."
        ),
    ] = False,
    checks: options.Checks = False,
    as_json: options.AsJson = False,
) -> None:
    """Run a config's arms over its tasks, and grade them.

    Exits with 0 if every arm is ok, 1 if an arm or task is void or an arm or a latency gate
    failed, 2 on bad input or an unfit host, and 130 if interrupted.
    """
    from trufflebench.cli.results import finish
    from trufflebench.execution.controller import conduct
    from trufflebench.execution.selection import Request

    if reindex and reuse_cache:
        raise InputError("--reindex and --reuse-cache contradict each other. Keep one.")
    request = Request(
        config,
        arms or (),
        tasks or (),
        options.named_paths("--binary", binaries),
        sandbox=sandbox,
        executor=executor,
        out=out,
        excluded_tasks=excluded_tasks or (),
        resume=resume,
        reindex=reindex,
        reuse_cache=reuse_cache,
        keep_going=keep_going,
        manifest=manifest,
    )
    finish(*conduct(request), as_json=as_json, checks=checks)
