"""Choosing and holding a run's directory. An existing run is never overwritten."""

import fcntl
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from trufflebench.errors import InputError
from trufflebench.formats.journal import EVENTS_FILE, SAMPLES_FILE
from trufflebench.formats.run import MANIFEST_FILE, RUN_FILE

_WRITTEN_FIRST = {MANIFEST_FILE, EVENTS_FILE, SAMPLES_FILE, f".{RUN_FILE}.partial"}


def default_parent() -> Path:
    return Path("results")


def check_usable(out: Path | None, *, resume: bool) -> None:
    if out and os.path.lexists(out):
        if not out.is_dir():
            raise InputError(f"--out: {out} is no directory. Name a new or empty one.")
        if not (resume and _holds_a_run_or_its_start(out)) and any(out.iterdir()):
            advice = ", or pass --resume" if (out / RUN_FILE).is_file() else ""
            raise InputError(f"--out: {out} is in use. Name a new or empty directory{advice}.")
    wanted = (out or default_parent()).absolute()
    nearest = next(path for path in (wanted, *wanted.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"--out: {nearest} is no directory that you can write. Name another.")


@contextmanager
def claim(out: Path | None, config: Path, started: datetime, *, resume: bool) -> Iterator[Path]:
    """Hold the directory for the block. The kernel lets go of it if the run is killed."""
    directory = out or _new_directory(f"{started.astimezone(UTC):%Y%m%dT%H%M%SZ}-{config.stem}")
    directory.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(
                f"--out: {directory} is in use by a live run. Wait for it, or name another."
            ) from error
        check_usable(directory, resume=resume)  # again: building may have taken minutes
        yield directory
    finally:
        os.close(descriptor)


def _new_directory(name: str) -> Path:
    for number in itertools.count(1):
        directory = default_parent() / (name if number == 1 else f"{name}-{number}")
        try:
            directory.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return directory


def _holds_a_run_or_its_start(directory: Path) -> bool:
    """A start has the arms' empty journals, which tell it from a folder of someone's manifest."""
    if (directory / RUN_FILE).is_file():
        return True
    files = [path for path in directory.rglob("*") if not path.is_dir()]
    journals = [path for path in files if path.suffix == ".jsonl"]
    is_ours = all(path.name in _WRITTEN_FIRST for path in files) and (bool(journals) or not files)
    return is_ours and not any(path.stat().st_size for path in journals)
