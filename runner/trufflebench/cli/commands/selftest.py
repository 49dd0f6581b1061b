import typer

from trufflebench.cli import options


def selftest(sandbox: options.SandboxChoice = "docker", as_json: options.AsJson = False) -> None:
    """Measure the runner's own error on this host, with subjects whose truth is known.

    Takes about a minute, and needs an idle host. Exits with 1 if an error passes its limit.
    """
    from rich.console import Console

    from trufflebench.record.run import render_record
    from trufflebench.tools.selftest.controller import run_selftest
    from trufflebench.tools.selftest.rendering import print_selftest

    result = run_selftest(sandbox)
    if as_json:
        typer.echo(render_record(result), nl=False)
    else:
        print_selftest(result, Console())
    raise typer.Exit(0 if result.passed else 1)
