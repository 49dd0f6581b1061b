"""Packing some of our own modules into one executable file, which a sandbox can run."""

import io
import zipfile
from collections.abc import Iterable
from importlib import resources

# -I keeps the caller's environment out. -S skips site-packages, which would slow each start.
_SHEBANG = b"#!/usr/bin/env -S python3 -IS\n"
_PACKAGE = "trufflebench"


def pack_program(entry_point: bytes, modules: Iterable[str]) -> bytes:
    """`modules` are paths in the package. The same sources always give the same bytes."""
    program = io.BytesIO()
    program.write(_SHEBANG)
    # A bare ZipInfo has a fixed date and no compression, which also spares the program zlib.
    with zipfile.ZipFile(program, "w") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), entry_point)
        for module in sorted(modules):
            source = resources.files(_PACKAGE).joinpath(module).read_bytes()
            archive.writestr(zipfile.ZipInfo(f"{_PACKAGE}/{module}"), source)
    return program.getvalue()
