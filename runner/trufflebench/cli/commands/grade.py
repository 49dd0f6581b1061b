from trufflebench.cli import options


def grade(
    run: options.Run,
    roots: options.Roots = None,
    checks: options.Checks = False,
    as_json: options.AsJson = False,
    force: options.Force = False,
) -> None:
    """Recompute a run's summary.json from its raw events.

    Needs only the run's directory, and writes nothing if that has lost any of its lines.
    Exit codes are those of `run`.
    """
    from trufflebench.cli.results import finish
    from trufflebench.runs.naming import run_directory
    from trufflebench.runs.regrade import regrade

    directory = run_directory(run)
    summary = regrade(directory, options.named_paths("--root", roots), force=force)
    finish(directory, summary, as_json=as_json, checks=checks)
