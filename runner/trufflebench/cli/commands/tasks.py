from pathlib import Path
from typing import Annotated

import typer

tasks = typer.Typer(
    help="Write, mine, inspect and update manifests.", no_args_is_help=True, rich_markup_mode=None
)

Out = Annotated[Path, typer.Option("--out", metavar="MANIFEST", help="The manifest to write.")]


@tasks.command()
def freeze(
    source: Annotated[Path, typer.Argument(metavar="TASKS", help="The tasks, in TOML.")], out: Out
) -> None:
    """Turn tasks labelled by line into a manifest with byte spans, hashes and revisions."""
    from trufflebench import progress
    from trufflebench.tasks import freezing, writing

    writing.check_destination(out, source)
    manifest = freezing.freeze(source, out)
    writing.write_document(out, manifest)
    progress.log.info("Wrote %s. Tasks: %d.", out, len(manifest["tasks"]))
