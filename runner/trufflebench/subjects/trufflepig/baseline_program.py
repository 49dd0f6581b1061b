"""Packing the baseline engine into one executable file, to be hashed and run like any binary."""

import io
import zipfile
from collections.abc import Iterator
from importlib import resources
from typing import Literal

# -I keeps the caller's environment out. -S skips site-packages, which the client does not need.
_SHEBANG = b"#!/usr/bin/env -S python3 -IS\n"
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
    """A zipapp with this ranker baked in. The same sources always give the same bytes."""
    entry_point = f"from {_PACKAGE}.baseline.client import main\n\nmain({ranker!r})\n"
    program = io.BytesIO()
    program.write(_SHEBANG)
    # A bare ZipInfo has a fixed date and no compression, which also spares the client zlib.
    with zipfile.ZipFile(program, "w") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), entry_point)
        for module in sorted([*_SHARED_MODULES, *_modules_under("baseline")]):
            source = resources.files(_PACKAGE).joinpath(module).read_bytes()
            archive.writestr(zipfile.ZipInfo(f"{_PACKAGE}/{module}"), source)
    return program.getvalue()


def _modules_under(directory: str) -> Iterator[str]:
    for entry in resources.files(_PACKAGE).joinpath(directory).iterdir():
        if entry.is_dir():
            yield from _modules_under(f"{directory}/{entry.name}")
        elif entry.name.endswith(".py"):
            yield f"{directory}/{entry.name}"
