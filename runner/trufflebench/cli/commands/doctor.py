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
        Path | None, typer.Argument(metavar="CONFIG", help="Check for this config's arms.")
    ] = None,
    arms: options.Arms = None,
    sandbox: options.SandboxChoice = "docker",
    binaries: options.Binaries = None,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Also build each arm, and try it on a small corpus.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Check that this host can run, and say how to mend what cannot.

    Starts a real sandbox, so it builds the small runtime image if there is none. Downloads no
    corpus, and no model unless it rehearses. Exits with 2 if something needed fails.
    """
    from trufflebench.execution.selection import Request
    from trufflebench.tools.doctor import diagnose, rehearse_arms

    if arms and not config:
        raise InputError("--arm chooses among a config's arms. Name the config too.")
    if (rehearse or binaries) and not config:
        option = "--rehearse" if rehearse else "--binary"
        raise InputError(f"{option} is about a config's arms. Name the config too.")
    named = options.named_paths("--binary", binaries)
    request = Request(config, arms or (), binaries=named, sandbox=sandbox) if config else None

    def say(line: str) -> None:
        if not as_json:
            typer.echo(printable(line))

    findings, arm = diagnose(request, sandbox), None
    for finding in findings:
        say(f"{finding.status:<8} {finding.check:<12} {finding.message}")
    for seen in rehearse_arms(request, list(findings)) if request and rehearse else ():
        if arm != (arm := seen.arm):
            say("")
            say(f"Rehearsal of {arm}")
        name = seen.check + ":" * (len(seen.check) > 12)
        say(f"{seen.status:<8} {name:<12} {seen.message}")
        for line in seen.details():
            say(f"{'':<21} {line}")
        findings.append(seen)
    passed = all(finding.status != "failure" for finding in findings)
    if as_json:
        checks = [asdict(finding) for finding in findings]
        typer.echo(json.dumps({"passed": passed, "checks": checks}, indent=2))
    raise typer.Exit(0 if passed else 2)
