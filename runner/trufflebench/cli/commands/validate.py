import typer

from trufflebench.cli import options


def validate(
    config: options.ConfigPath,
    arms: options.Arms = None,
    tasks: options.Tasks = None,
    excluded_tasks: options.ExcludedTasks = None,
    binaries: options.Binaries = None,
) -> None:
    """Check a config and all that it names, and list every problem.

    Starts no container. Exits with 2 if there is a problem.
    """
    from trufflebench.execution import preflight
    from trufflebench.execution.selection import Request

    paths = options.named_paths("--binary", binaries)
    request = Request(config, arms or (), tasks or (), paths, excluded_tasks=excluded_tasks or ())
    selection, workset = preflight.validate(request)
    typer.echo(
        f"{config} is valid. Arms: {', '.join(selection.arms)}. "
        f"Corpora: {', '.join(workset.corpora)}. Tasks: {len(workset.tasks)}. "
        f"Labelled files, all unchanged: {len(workset.labelled.by_sha256)}."
    )
