"""Choosing and claiming a run's directory. An existing run is never overwritten."""

import itertools
import os
from datetime import UTC, datetime
from pathlib import Path

from trufflebench.errors import InputError
from trufflebench.formats.run import MANIFEST_FILE


def default_parent() -> Path:
    return Path("results")


def check_unused(out: Path | None) -> None:
    if out and os.path.lexists(out) and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"--out: {out} is in use. Name a new or empty directory.")
    wanted = (out or default_parent()).absolute()
    nearest = next(path for path in (wanted, *wanted.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"--out: {nearest} is no directory that you can write. Name another.")


def claim(out: Path | None, config: Path, started: datetime, manifest: bytes) -> Path:
    """Of two runs that want one directory, it goes to the first to put its manifest there."""
    name = f"{started.astimezone(UTC):%Y%m%dT%H%M%SZ}-{config.stem}"
    for number in itertools.count(1):
        directory = out or default_parent() / (name if number == 1 else f"{name}-{number}")
        try:
            directory.mkdir(parents=True, exist_ok=out is not None)
            with (directory / MANIFEST_FILE).open("xb") as file:
                file.write(manifest)
            break
        except FileExistsError as error:
            if out:
                raise InputError(
                    f"--out: {out} is in use. Name a new or empty directory."
                ) from error
    return directory
