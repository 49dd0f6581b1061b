"""Where the `tasks` commands write, and how."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from trufflebench.support.errors import InputError
from trufflebench.support.outputs import Outputs

Out = Annotated[Path, typer.Option("--out", metavar="MANIFEST", help="The manifest to write.")]


def outputs_of(command: str, source: Path, out: Path, *, force: bool) -> Outputs:
    """The source is part of the writer's name, so a manifest of another source is not replaced."""
    check_destination(out, source)
    way_back = os.path.relpath(os.path.realpath(source), os.path.dirname(os.path.realpath(out)))
    return Outputs(f"tasks {command} {way_back}", force)


def check_destination(out: Path, source: Path) -> None:
    if out.is_dir():
        raise InputError(f"--out: {out} is a directory. Name a file, such as {out / 'tasks.json'}.")
    if os.path.realpath(out) == os.path.realpath(source):
        raise InputError(f"--out: {out} is the file being read. Name another.")


def write_documents(outputs: Outputs, documents: Mapping[Path, object]) -> None:
    outputs.write({path: json_text(document).encode() for path, document in documents.items()})


def json_text(document: object) -> str:
    return json.dumps(document, indent=2) + "\n"
