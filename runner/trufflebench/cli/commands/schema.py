import json

import typer


def schema() -> None:
    """Print the config's JSON Schema, for an editor to check and complete it."""
    from trufflebench.execution.config import config_schema

    typer.echo(json.dumps(config_schema(), indent=2))
