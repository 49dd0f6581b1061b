"""Taking turns with other runs that share the cache."""

from collections.abc import Iterator
from contextlib import contextmanager

import filelock

from trufflebench.support import progress
from trufflebench.support.locations import cache_directory


@contextmanager
def taking_turns(name: str, work: str) -> Iterator[None]:
    """Hold the lock of that name. If another run has it, say which work is being waited for."""
    lock = filelock.FileLock(cache_directory("locks") / f"{name}.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        with progress.step(f"Waiting for another run to {work}"):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()
