"""Where trufflebench keeps its cache and its scratch, and where its own files are."""

import fcntl
import logging
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

CACHE_VARIABLE = "TRUFFLEBENCH_CACHE"
STAGING_PREFIX = ".staging-"
SCRATCH_MARK = ".trufflebench-scratch"

_RECORDS = ".trufflebench"  # in the cache: its lock, and which of its areas trufflebench made
_PUBLIC_AREA = "vocabulary"  # it is mounted whole, for a sandbox's user to read

# trufflepig's sockets lie some 70 bytes below the scratch directory, and a socket's path holds 107.
_LONGEST_SCRATCH_PARENT = 32

_held: dict[Path, int] = {}  # the cache that this process uses, and its lock's descriptor
_holding = threading.Lock()


def cache_root() -> Path:
    root = os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("trufflebench")
    return Path(root).expanduser().resolve()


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
        # Each area, and not the root: that may be a folder of other uses too, such as /tmp.
        (root / top).mkdir(exist_ok=True)
        if top != _PUBLIC_AREA and is_own_area(top) and (root / top).stat().st_mode & 0o077:
            (root / top).chmod(0o700)
    (root / area).mkdir(parents=True, exist_ok=True)
    return root / area


def is_own_area(area: str) -> bool:
    """Whether trufflebench made that folder. A cache may be one that others have filled too."""
    made = cache_root() / _RECORDS / f"made-{area.partition('/')[0]}"
    return not os.environ.get(CACHE_VARIABLE) or os.path.exists(made)


@contextmanager
def cache_alone() -> Iterator[bool]:
    """Whether no other process uses the cache. If so, any that starts waits for the block."""
    with _holding:
        _let_go()
        descriptor = _open_lock(cache_root(), os.O_RDWR)
    try:
        yield try_lock(descriptor, fcntl.LOCK_EX)
    finally:
        os.close(descriptor)


def try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def wait_for_clean(descriptor: int) -> None:
    """Take the shared lock that `clean` holds alone while it removes."""
    if not try_lock(descriptor, fcntl.LOCK_SH):
        logging.getLogger("trufflebench").info("Waiting for `trufflebench clean` to finish")
        fcntl.flock(descriptor, fcntl.LOCK_SH)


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
        mark.write(os.fsencode(directory.name))  # only now, since an empty mark proves nothing
        yield directory


def is_scratch_live(directory: Path) -> bool | None:
    """None if `scratch_directory` did not make it."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), open(os.open(directory / SCRATCH_MARK, flags), "rb") as mark:
        if mark.read(256) == os.fsencode(directory.name):
            return not try_lock(mark.fileno(), fcntl.LOCK_SH)
    return None


@contextmanager
def staged_directory(destination: Path) -> Iterator[Path]:
    """Yield a directory to fill, which then appears at `destination` whole or not at all.

    Cache entries are named by content, so if another run gets there first its copy is kept.
    """
    staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=destination.parent))
    try:
        yield staging
        staging.chmod(0o755)
        try:
            staging.rename(destination)
        except OSError:
            if not destination.is_dir():
                raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file whole, so that a crash or a full disk never leaves half of one."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def bundled_file(relative: str) -> Path:
    """A file of the repository, by its path from the root, in a wheel or a checkout alike."""
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "_bundled" / relative
    return in_wheel if in_wheel.exists() else package.parents[1] / relative
