"""Where trufflebench keeps its cache and its scratch, and where its own files are."""

import fcntl
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from trufflebench.support.locks import opened, try_lock, wait_for_clean, wait_for_lock

CACHE_VARIABLE = "TRUFFLEBENCH_CACHE"
SCRATCH_MARK = ".trufflebench-scratch"

_RECORDS = ".trufflebench"  # in the cache: its lock, and which of its areas trufflebench made
_PUBLIC_AREA = "vocabulary"  # it is mounted whole, for a sandbox's user to read

# A socket's path holds 107 bytes. This leaves the subject about 70 below its scratch directory.
_LONGEST_SCRATCH_PARENT = 32

_held: dict[Path, int] = {}  # the cache that this process uses, and its lock's descriptor
_holding = threading.Lock()


def cache_root() -> Path:
    root = os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("trufflebench")
    return Path(os.path.realpath(os.path.expanduser(root)))


def cache_directory(area: str) -> Path:
    """One area of the user's cache, created if need be, and closed to other users.

    From here to the end of the process the cache is in use, and `clean` leaves it alone.
    """
    root = cache_root()
    # Where these records cannot be written, the cache is still good to read.
    with suppress(OSError):
        _hold(root)
        top = area.partition("/")[0]
        if not os.path.lexists(root / top):
            (root / _RECORDS / f"made-{top}").touch()
        # Only the area is made private. The root may have other uses too, as /tmp does.
        (root / top).mkdir(exist_ok=True)
        if top != _PUBLIC_AREA and is_own_area(top) and (root / top).stat().st_mode & 0o077:
            (root / top).chmod(0o700)
    (root / area).mkdir(parents=True, exist_ok=True)
    return root / area


def is_own_area(area: str) -> bool:
    """Whether trufflebench made that folder. TRUFFLEBENCH_CACHE may hold other files too."""
    made = cache_root() / _RECORDS / f"made-{area.partition('/')[0]}"
    return not os.environ.get(CACHE_VARIABLE) or os.path.exists(made)


@contextmanager
def taking_turns(name: str, work: str) -> Iterator[None]:
    """Hold the cache's lock of that name. If another run has it, say which work it is doing."""
    path = cache_directory("locks") / f"{name}.lock"
    with opened(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW) as descriptor:
        wait_for_lock(descriptor, f"another run to {work}")
        yield


@contextmanager
def cache_alone() -> Iterator[bool]:
    """Whether no other process uses the cache. If so, any that starts waits for the block."""
    with _holding:
        _let_go()
        descriptor = _open_lock(cache_root(), os.O_RDWR)
    try:
        yield try_lock(descriptor)
    finally:
        os.close(descriptor)


def _hold(root: Path) -> None:
    with _holding:
        if root not in _held:
            _let_go()
            _held[root] = _open_lock(root, os.O_RDONLY)
            wait_for_clean(_held[root])


def _open_lock(root: Path, access: int) -> int:
    root.mkdir(0o700, parents=True, exist_ok=True)
    (root / _RECORDS).mkdir(exist_ok=True)
    return os.open(root / _RECORDS / "in-use.lock", access | os.O_CREAT | os.O_NOFOLLOW, 0o666)


def _let_go() -> None:
    while _held:
        os.close(_held.popitem()[1])


def short_temporary_directory() -> Path:
    """The temporary directory, or /tmp if that is too long to hold the subject's sockets."""
    parent = os.path.realpath(tempfile.gettempdir())
    return Path(parent if len(os.fsencode(parent)) <= _LONGEST_SCRATCH_PARENT else "/tmp")


@contextmanager
def scratch_directory(parent: Path, prefix: str) -> Iterator[Path]:
    """A temporary directory with a mark that tells `clean` whose it is, and whether it is live."""
    scratch = tempfile.TemporaryDirectory(prefix=prefix, dir=parent)
    directory = Path(scratch.name)
    with (directory / SCRATCH_MARK).open("wb", buffering=0) as mark, scratch:
        fcntl.flock(mark, fcntl.LOCK_EX)
        mark.write(os.fsencode(directory.name))  # `clean` ignores a mark that is still empty
        yield directory


def is_scratch_live(directory: Path) -> bool | None:
    """Whether its process still runs, or None if `scratch_directory` did not make it."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), open(os.open(directory / SCRATCH_MARK, flags), "rb") as mark:
        if mark.read(256) == os.fsencode(directory.name):
            return not try_lock(mark.fileno(), fcntl.LOCK_SH)
    return None


def bundled_file(relative: str) -> Path:
    """A file of the repository, by its path from the root, in a wheel or a checkout alike."""
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "_bundled" / relative
    return in_wheel if in_wheel.exists() else package.parents[1] / relative
