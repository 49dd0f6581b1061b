"""Choosing and holding a run's directory. An existing run is never overwritten."""

import fcntl
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from trufflebench.record.journal import EVENTS_FILE, SAMPLES_FILE
from trufflebench.record.run import MANIFEST_FILE, REPORT_FILE, RUN_FILE
from trufflebench.record.seals import JOURNALS, SEALS_FILE
from trufflebench.support.disk_errors import note_results_directory
from trufflebench.support.errors import InputError
from trufflebench.support.locks import opened, try_lock
from trufflebench.support.outputs import DERIVING, Outputs, holds
from trufflebench.workloads.registry import WORKLOADS

_WRITTEN_FIRST = {MANIFEST_FILE, EVENTS_FILE, SAMPLES_FILE, SEALS_FILE, f".{RUN_FILE}.partial"}
_GIT_IGNORE = ".gitignore"
_IGNORE_ALL = b"# Written by trufflebench. To commit this folder, use `git add --force`.\n*\n"


def default_parent() -> Path:
    return Path("results")


def check_usable(out: Path | None, *, resume: bool) -> None:
    if out and os.path.lexists(out):
        if not out.is_dir():
            raise InputError(f"--out: {out} is no directory. Name a new or empty one.")
        if not (resume and _holds_a_run_or_its_start(out)) and _others(out.iterdir()):
            advice = ", or pass --resume" if (out / RUN_FILE).is_file() else ""
            raise InputError(f"--out: {out} is in use. Name a new or empty directory{advice}.")
        for path in editable_files(out):
            if objection := derived_outputs().objection(path):
                raise InputError(
                    f"{path}: {objection}. Move it, or replace it first with "
                    f"`trufflebench grade {out} --force`."
                )
    wanted = (out or default_parent()).absolute()
    note_results_directory(wanted)
    nearest = next(path for path in (wanted, *wanted.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        is_under_compose = "TRUFFLEBENCH_COMMAND" in os.environ
        other_fix = ", or set TRUFFLEBENCH_EXTRA_FOLDER to it" * is_under_compose
        raise InputError(
            f"--out: {nearest} is no directory that you can write. Name another{other_fix}."
        )


def derived_outputs(*, force: bool = False) -> Outputs:
    return Outputs(DERIVING, force, owns_names=True)


def editable_files(directory: Path) -> list[Path]:
    """What grading writes again, apart from the summary, which it is there to restore."""
    names = [name for workload in WORKLOADS.values() for name in workload.derived_files]
    return [directory / REPORT_FILE, *(it for name in names for it in directory.glob(f"*/{name}"))]


def hide_from_git(directory: Path) -> None:
    """Otherwise results in a checkout would count as edits, and be committed by mistake."""
    with suppress(FileExistsError), (directory / _GIT_IGNORE).open("xb") as file:
        file.write(_IGNORE_ALL)


@contextmanager
def claim(out: Path | None, config: Path, started: datetime, *, resume: bool) -> Iterator[Path]:
    """Hold the directory for the block. The kernel lets go of it if the run is killed."""
    directory = out or _new_directory(f"{started.astimezone(UTC):%Y%m%dT%H%M%SZ}-{config.stem}")
    directory.mkdir(parents=True, exist_ok=True)
    with opened(directory) as descriptor:
        if not try_lock(descriptor):
            raise InputError(
                f"--out: {directory} is in use by a live run. Wait for it, or name another."
            )
        check_usable(directory, resume=resume)  # again: building may have taken minutes
        hide_from_git(directory)
        yield directory


@contextmanager
def not_live(directory: Path) -> Iterator[None]:
    """Refuses a run that is still going, which grading would mistake for a failed one."""
    with opened(directory) as descriptor:
        if not try_lock(descriptor, fcntl.LOCK_SH):
            raise InputError(f"{directory}: is still running. Wait for it to end.")
        yield


def _new_directory(name: str) -> Path:
    for number in itertools.count(1):
        directory = default_parent() / (name if number == 1 else f"{name}-{number}")
        try:
            directory.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return directory


def _others(paths: Iterable[Path]) -> list[Path]:
    """A fresh volume holds `lost+found`, and counts as empty."""
    return [
        it
        for it in paths
        if it.name != "lost+found" and not (it.name == _GIT_IGNORE and holds(it, _IGNORE_ALL))
    ]


def _holds_a_run_or_its_start(directory: Path) -> bool:
    """A run that had only just begun is known by its empty journals, not by a manifest alone."""
    if (directory / RUN_FILE).is_file():
        return True
    files = [path for path in _others(directory.rglob("*")) if not path.is_dir()]
    journals = [path for path in files if path.name in JOURNALS]
    is_ours = all(path.name in _WRITTEN_FIRST for path in files) and (bool(journals) or not files)
    return is_ours and not any(path.stat().st_size for path in journals)
