"""Locks between processes: plain flocks, which the kernel releases when their holder dies.

They do not use filelock: some are shared, some are on directories, and every user of the host
must be able to read a holder's name from the file.
"""

import fcntl
import os
import pwd
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from trufflebench.support import progress
from trufflebench.support.errors import InputError

LOCKS_VARIABLE = "TRUFFLEBENCH_LOCKS"

_SYSTEM_LOCKS = Path("/run/lock")
_SHARED_TEMPORARY = Path("/tmp")  # not TMPDIR, which differs from user to user
_HOLDER_BYTES = 200


@contextmanager
def opened(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    """A descriptor that the end of the block closes, which releases any lock on it."""
    descriptor = os.open(path, flags, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def wait_for_lock(descriptor: int, awaited: str, kind: int = fcntl.LOCK_EX) -> None:
    """If another process holds the lock, say what is being waited for."""
    if not try_lock(descriptor, kind):
        with progress.step(f"Waiting for {awaited}"):
            fcntl.flock(descriptor, kind)


def wait_for_clean(descriptor: int) -> None:
    """Take the shared lock that `clean` holds exclusively while it removes."""
    wait_for_lock(descriptor, "`trufflebench clean` to finish", fcntl.LOCK_SH)


@contextmanager
def host_lock(name: str, what: str) -> Iterator[None]:
    """Hold a lock against every user's runs on this host. A run that waits is told who has it."""
    with open_for_all_users(lock_directory() / f"trufflebench-{name}.lock") as descriptor:
        written = os.pread(descriptor, _HOLDER_BYTES, 0).decode(errors="replace")
        holder = written if written and written.isprintable() else "another run"
        wait_for_lock(descriptor, f"{what}, which is held by {holder}")
        os.ftruncate(descriptor, 0)
        os.pwrite(descriptor, f"{user_name()}'s run (PID {os.getpid()})".encode(), 0)
        yield


def user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container's user need not have a name
        return str(os.getuid())


def lock_directory() -> Path:
    if configured := os.environ.get(LOCKS_VARIABLE):
        return Path(configured).expanduser()
    # Root must choose the same directory as other users, so this asks whether anyone may write.
    if _SYSTEM_LOCKS.is_dir() and _SYSTEM_LOCKS.stat().st_mode & stat.S_IWOTH:
        return _SYSTEM_LOCKS
    return _SHARED_TEMPORARY


@contextmanager
def open_for_all_users(path: Path) -> Iterator[int]:
    with ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Created first: in a sticky directory Linux may refuse O_CREAT on another user's file.
            with suppress(FileExistsError), path.open("x") as created:
                os.fchmod(created.fileno(), 0o666)
            descriptor = held.enter_context(opened(path, os.O_RDWR | os.O_NOFOLLOW))
        except OSError as error:
            raise InputError(
                f"{path}: this lock cannot be opened ({error.strerror}). Set {LOCKS_VARIABLE}, "
                "for every user of this host, to one directory that all of them can write."
            ) from error
        yield descriptor
