import json

import typer

from trufflebench.cli import options


def build(
    config: options.ConfigPath,
    arms: options.Arms = None,
    binaries: options.Binaries = None,
    as_json: options.AsJson = False,
) -> None:
    """Compile the arms' binaries and make their images, without running them."""
    from trufflebench.execution import preflight
    from trufflebench.execution.selection import Request

    request = Request(config, arms or (), binaries=options.named_paths("--binary", binaries))
    records = {arm: built.record for arm, built in preflight.build(request).items()}
    if not as_json:
        for arm, record in records.items():
            commit = f", commit {record.commit}" if record.commit else ""
            typer.echo(f"{arm}: build {record.name}{commit}")
            typer.echo(f"  binary {record.binary_sha256 or 'none'}\n  image  {record.image_id}")
        return
    # A build has one image for each provider that its arms use; its entry names the first.
    builds: dict[str, object] = {}
    for record in records.values():
        builds.setdefault(record.name, record.model_dump(exclude={"name"}))
    images = {arm: {"build": it.name, "image_id": it.image_id} for arm, it in records.items()}
    typer.echo(json.dumps({"builds": builds, "arms": images}, indent=2))
