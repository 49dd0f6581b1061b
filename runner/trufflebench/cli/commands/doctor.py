import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from trufflebench.cli import options
from trufflebench.support.errors import InputError
from trufflebench.support.progress import printable


def doctor(
    config: Annotated[
        Path | None, typer.Argument(metavar="[CONFIG]", help="Check for this config's arms.")
    ] = None,
    arms: options.Arms = None,
    sandbox: options.SandboxChoice = "docker",
    as_json: options.AsJson = False,
) -> None:
    """Check that this host can run, and say how to mend what cannot.

    Starts a real sandbox, so it builds the small runtime image if there is none. Downloads no
    model or corpus. Exits with 2 if something needed fails.
    """
    from trufflebench.execution.selection import Request
    from trufflebench.tools.doctor import diagnose

    if arms and not config:
        raise InputError("--arm chooses among a config's arms. Name the config too.")
    findings = diagnose(Request(config, arms or ()) if config else None, sandbox)
    passed = all(finding.status != "failure" for finding in findings)
    if as_json:
        checks = [asdict(finding) for finding in findings]
        typer.echo(json.dumps({"passed": passed, "checks": checks}, indent=2))
    else:
        for finding in findings:
            typer.echo(f"{finding.status:<8} {finding.check:<12} {printable(finding.message)}")
    raise typer.Exit(0 if passed else 2)
