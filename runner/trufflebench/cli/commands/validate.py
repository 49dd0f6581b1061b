from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from trufflebench.cli import options

if TYPE_CHECKING:
    from trufflebench.execution.preview import ArmPreview


def validate(
    config: options.ConfigPath,
    arms: options.Arms = None,
    tasks: options.Tasks = None,
    excluded_tasks: options.ExcludedTasks = None,
    manifest: options.ManifestPath = None,
    sandbox: options.SandboxChoice = "docker",
    binaries: options.Binaries = None,
) -> None:
    """Check a config and all that it names, and list a run's passes.

    Builds nothing and starts no container. Lists every problem, and exits with 2 if there is one.
    """
    from trufflebench.execution import preflight, preview
    from trufflebench.execution.selection import Request

    request = Request(
        *(config, arms or (), tasks or (), options.named_paths("--binary", binaries)),
        excluded_tasks=excluded_tasks or (),
        manifest=manifest,
        sandbox=sandbox,
    )
    selection, workset, builds = preflight.validate(request)
    typer.echo(
        f"{config} is valid. Arms: {', '.join(selection.arms)}. "
        f"Corpora: {', '.join(workset.corpora)}. Tasks: {len(workset.tasks)}. "
        f"Labelled files, all unchanged: {len(workset.labelled.by_sha256)}."
    )
    passes = (
        f"{count:,} of {workload}" if count else f"one for each of its {workload}"
        for workload, count in preview.passes_of_an_arm(selection, workset).items()
    )
    typer.echo(f"Passes of each arm: {', '.join(passes)}, and one for each index that it makes.")
    for arm in preview.preview_arms(selection, builds, workset):
        typer.echo(f"Indexes of {arm.name}: {', '.join(_indexes(arm))}.")


def _indexes(arm: "ArmPreview") -> Iterator[str]:
    if arm.unknown:
        yield f"not known, since {arm.unknown}"
    if arm.kept:
        yield f"{arm.kept:,} kept"
    yield from (f"{count:,} shared with {other}" for other, count in arm.shared.items())
    if arm.new:
        yield f"{arm.new:,} to make"
