"""Progress for people. It goes to a logger, which the command line points at stderr."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

log = logging.getLogger("trufflebench")

HEARTBEAT_SECONDS = 5.0

_purpose = ContextVar("purpose", default="")


class Step:  # no dataclass: that import would slow each call of `trial-tool`
    """Work in progress. `detail` says how far it has come, as text or as a function."""

    detail: str | Callable[[], str] = ""


@contextmanager
def step(label: str) -> Iterator[Step]:
    """Announce a piece of work, and repeat its latest detail for as long as it lasts."""
    current = Step()
    started = time.monotonic()
    finished = threading.Event()

    def beat() -> None:
        while not finished.wait(HEARTBEAT_SECONDS):
            elapsed = time.monotonic() - started
            detail = current.detail
            said = detail() if callable(detail) else detail
            log.info("%s", f"  {label} ({elapsed:.0f} s) {said}".rstrip())

    log.info("%s", label)
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield current
    finally:
        finished.set()


@contextmanager
def needed_for(purpose: str) -> Iterator[None]:
    """Each download in the block ends its progress line with ", for PURPOSE"."""
    token = _purpose.set(f", for {purpose}")
    try:
        yield
    finally:
        _purpose.reset(token)


def download(label: str) -> AbstractContextManager[Step]:
    return step(label + _purpose.get())


def printable(text: str) -> str:
    """Escape what could move a terminal's cursor, or fail to encode."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
