"""A preview takes a run's own steps to see what is cached, and stops before it makes anything."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_previewing = ContextVar("is_previewing", default=False)


class NotMadeError(Exception):
    """A preview has come to something that a run would first build or download."""


@contextmanager
def previewing() -> Iterator[None]:
    token = _is_previewing.set(True)
    try:
        yield
    finally:
        _is_previewing.reset(token)


def stop_any_preview() -> None:
    """Call it before anything is built, downloaded or started."""
    if _is_previewing.get():
        raise NotMadeError
