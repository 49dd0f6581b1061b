"""Packing the baseline engine into one executable file, to be hashed and run like any binary."""

from collections.abc import Iterator
from importlib import resources
from typing import Literal

from trufflebench.support.zipapps import pack_program

_PACKAGE = "trufflebench"
_SHARED_MODULES = (
    "__init__.py",
    "sources/__init__.py",
    "sources/walk.py",
    "subjects/__init__.py",
    "subjects/trufflepig/__init__.py",
    "subjects/trufflepig/files.py",
    "subjects/trufflepig/wire.py",
    "support/__init__.py",
    "support/environment.py",
    "support/paths.py",
    "support/tokens.py",
)


def pack(ranker: Literal["grep", "bm25"]) -> bytes:
    """A zipapp with this ranker baked in."""
    entry_point = f"from {_PACKAGE}.baseline.client import main\n\nmain({ranker!r})\n"
    return pack_program(entry_point.encode(), [*_SHARED_MODULES, *_modules_under("baseline")])


def _modules_under(directory: str) -> Iterator[str]:
    for entry in resources.files(_PACKAGE).joinpath(directory).iterdir():
        if entry.is_dir():
            yield from _modules_under(f"{directory}/{entry.name}")
        elif entry.name.endswith(".py"):
            yield f"{directory}/{entry.name}"
