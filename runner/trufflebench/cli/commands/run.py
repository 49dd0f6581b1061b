from pathlib import Path
from typing import Annotated, Literal

import typer

from trufflebench.cli import options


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
    reuse_cache: options.ReuseCache = False,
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
    from trufflebench import api
    from trufflebench.cli.results import finish

    done = api.run(
        config,
        arms=arms or (),
        tasks=tasks or (),
        exclude_tasks=excluded_tasks or (),
        manifest=manifest,
        binaries=options.named_paths("--binary", binaries),
        sandbox=sandbox,
        executor=executor,
        out=out,
        resume=resume,
        reindex=reindex,
        reuse_cache=reuse_cache,
        keep_going=keep_going,
    )
    shown = out if out and out.is_absolute() else done.directory.relative_to(Path.cwd())
    finish(shown, done.summary, as_json=as_json, checks=checks)
