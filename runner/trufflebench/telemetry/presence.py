"""Letting the runs on one host know of each other, and take turns at cards and at timing.

Each holds a flock on a file of its own. The first line says who it is, and every run that arrives
later adds a line, so that even one that came and went between two looks is seen.
"""

import fcntl
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from trufflebench.record.gpu import Card
from trufflebench.support.locks import (
    host_lock,
    lock_directory,
    open_for_all_users,
    opened,
    try_lock,
    user_name,
    wait_for_clean,
)

_PATTERN = "trufflebench-run-*.lock"
_CLEAN_LOCK = "trufflebench-clean.lock"
_MOST_BYTES = 1 << 16


class Presence:
    def __init__(self, descriptor: int, path: Path) -> None:
        self._descriptor, self.path = descriptor, path
        self._read_up_to = os.fstat(descriptor).st_size

    def others(self) -> list[str]:
        """The runs that are live, and those that arrived since the last look."""
        arrivals = os.pread(self._descriptor, _MOST_BYTES, self._read_up_to)
        self._read_up_to += len(arrivals)
        return sorted({*live_runs(but=self.path), *_lines(arrivals)})


@contextmanager
def present(subject: str) -> Iterator[Presence]:
    """Be a live run for the block. `subject` says what is being run."""
    line = f"{user_name()}'s run of {subject} (PID {os.getpid()})\n".encode(errors="replace")
    path = lock_directory() / _PATTERN.replace("*", uuid.uuid4().hex)
    # The file gets its name only once it is locked, or another run could take it for a dead one's.
    unnamed = path.with_suffix(".new")
    with open_for_all_users(unnamed) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            os.write(descriptor, line)
            presence = Presence(descriptor, path)
            with open_for_all_users(lock_directory() / _CLEAN_LOCK) as clean_lock:
                wait_for_clean(clean_lock)
                unnamed.rename(path)
            for other in _live_files(but=path):
                with suppress(OSError):
                    os.write(other, line)
            yield presence
        finally:
            unnamed.unlink(missing_ok=True)
            path.unlink(missing_ok=True)


@contextmanager
def holding_back_runs() -> Iterator[list[str]]:
    """The live runs. No other becomes one until the block ends."""
    with open_for_all_users(lock_directory() / _CLEAN_LOCK) as clean_lock:
        fcntl.flock(clean_lock, fcntl.LOCK_EX)
        yield live_runs()


def live_runs(but: Path | None = None) -> list[str]:
    return [who for it in _live_files(but) for who in _lines(os.pread(it, _MOST_BYTES, 0))[:1]]


def _live_files(but: Path | None) -> Iterator[int]:
    """The descriptor of each live run's file. Those of killed runs are removed, if we may."""
    flags = os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
    for path in sorted(set(lock_directory().glob(_PATTERN)) - {but}):
        with suppress(OSError), opened(path, flags) as descriptor:
            if try_lock(descriptor, fcntl.LOCK_SH):
                path.unlink()
            else:
                yield descriptor


def _lines(written: bytes) -> list[str]:
    return [line[:300] for line in written.decode(errors="replace").splitlines() if line]


@contextmanager
def claim_cards(cards: Iterable[Card]) -> Iterator[None]:
    """Hold these cards for the block, waiting first for any run that holds one of them."""
    with ExitStack() as held:
        # Every run locks in the same order, so two cannot each wait for the other's card.
        for name in sorted({card.uuid for card in cards}):
            held.enter_context(host_lock(name, name))
        yield


def claim_latency() -> AbstractContextManager[None]:
    """One run times latency at a time. Take it after any cards, or two runs could deadlock."""
    return host_lock("latency", "the latency lock")
