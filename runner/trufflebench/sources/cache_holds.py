"""Which entries of the cache are in use, in any process, so that none of those is removed.

Each entry has one byte of a single lock file, since a run may hold more than it can open files.
"""

import fcntl
import hashlib
import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from trufflebench.support.locations import cache_directory, cache_root

_counts: Counter[Path] = Counter()  # our own holds, which the kernel's locks do not show us
_lock_files: dict[Path, int] = {}  # by cache
_counting = threading.RLock()
_brief: ContextVar[ExitStack | None] = ContextVar("brief holds", default=None)


def hold(entry: Path) -> None:
    """Keep the entry until the enclosing `briefly` block or the process ends. It need not exist."""
    if block := _brief.get():
        block.enter_context(holding(entry))
    else:
        hold_for_good(entry)


def hold_for_good(entry: Path) -> None:
    with _counting:
        with suppress(OSError):  # a cache that cannot be written is still good to read
            _lock(entry, fcntl.LOCK_SH)
        _counts[entry] += 1


@contextmanager
def holding(entry: Path) -> Iterator[None]:
    hold_for_good(entry)
    try:
        yield
    finally:
        with _counting:
            _counts[entry] -= 1
            if not _counts[entry]:
                del _counts[entry]
                with suppress(OSError):
                    _lock(entry, fcntl.LOCK_UN)


@contextmanager
def briefly() -> Iterator[None]:
    """What the block finds or makes in the cache may be removed once it has ended."""
    with ExitStack() as block:
        block.callback(_brief.reset, _brief.set(block))
        yield


@contextmanager
def if_unused(entry: Path) -> Iterator[bool]:
    """Yields whether no process holds the entry. If none does, none can until the block ends."""
    with _counting, ExitStack() as locked:
        is_unused = entry not in _counts
        if is_unused:
            try:
                _lock(entry, fcntl.LOCK_EX | fcntl.LOCK_NB)
                locked.callback(_lock, entry, fcntl.LOCK_UN)
            except OSError:
                is_unused = False
        yield is_unused


def _lock(entry: Path, kind: int) -> None:
    cache = cache_root()
    if cache not in _lock_files:
        while _lock_files:  # a process uses one cache at a time
            os.close(_lock_files.popitem()[1])
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        _lock_files[cache] = os.open(cache_directory("locks") / "entries.lock", flags, 0o666)
    name = os.fsencode(f"{entry.parent.name}/{entry.name}")
    fcntl.lockf(_lock_files[cache], kind, 1, int(hashlib.sha256(name).hexdigest()[:15], 16))
