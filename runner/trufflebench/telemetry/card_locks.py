"""Locks for the whole host: two runs never share a card unknowingly, or time latency at once.

These are plain flocks, which the kernel releases when their process dies. They do not use
filelock, because every user must be able to open the file and read its holder's name from it.
"""

import fcntl
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from trufflebench.record.gpu import Card
from trufflebench.support import progress
from trufflebench.support.errors import InputError

LOCKS_VARIABLE = "TRUFFLEBENCH_LOCKS"

_SYSTEM_LOCKS = Path("/run/lock")
_SHARED_TEMPORARY = Path("/tmp")  # not TMPDIR, which differs from user to user
_HOLDER_BYTES = 200


@contextmanager
def claim_cards(cards: Iterable[Card]) -> Iterator[None]:
    """Hold these cards for the block, waiting first for any run that holds one of them."""
    with ExitStack() as held:
        # Every run locks in the same order, so two cannot each wait for the other's card.
        for uuid in sorted({card.uuid for card in cards}):
            held.enter_context(_holding(uuid, uuid))
        yield


def claim_latency() -> AbstractContextManager[None]:
    """Take it after any cards, so that two runs cannot each wait for the other."""
    return _holding("latency", "the latency lock")


def claim_image(tag: str) -> AbstractContextManager[None]:
    """One lock for all the tags of a name, or their files would fill the lock directory."""
    name = tag.partition(":")[0].rpartition("/")[2]
    return _holding(f"image-{name}", f"the lock on building {name}")


@contextmanager
def _holding(name: str, what: str) -> Iterator[None]:
    descriptor = open_lock_file(lock_directory() / f"trufflebench-{name}.lock")
    try:
        _lock(descriptor, what)
        yield
    finally:
        os.close(descriptor)


def lock_directory() -> Path:
    if configured := os.environ.get(LOCKS_VARIABLE):
        return Path(configured).expanduser()
    # Whether anyone may write there, not whether we may: root must choose as other users do.
    if _SYSTEM_LOCKS.is_dir() and _SYSTEM_LOCKS.stat().st_mode & stat.S_IWOTH:
        return _SYSTEM_LOCKS
    return _SHARED_TEMPORARY


def open_lock_file(path: Path) -> int:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Created apart: in a sticky directory Linux may refuse O_CREAT on another user's file.
        with suppress(FileExistsError), path.open("x") as created:
            os.fchmod(created.fileno(), 0o666)
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    except OSError as error:
        raise InputError(
            f"{path}: this lock cannot be opened ({error.strerror}). Set {LOCKS_VARIABLE}, "
            "for every user of this host, to one directory that all of them can write."
        ) from error


def _lock(descriptor: int, what: str) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        with progress.step(f"Waiting for {what}, which is held by {_holder(descriptor)}"):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
    this_run = psutil.Process()
    os.ftruncate(descriptor, 0)
    os.pwrite(descriptor, f"{this_run.username()}'s run (PID {this_run.pid})".encode(), 0)


def _holder(descriptor: int) -> str:
    written = os.pread(descriptor, _HOLDER_BYTES, 0).decode(errors="replace")
    return written if written and written.isprintable() else "another run"
