"""Saying which folder the system refused, and which setting moves it."""

import errno
import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from trufflebench.support.locations import CACHE_VARIABLE, cache_root

# A disk with less free space counts as full, since a failed write may have freed a little again.
_ROOM_BYTES = 16 << 20

_results: list[Path] = []


def note_results_directory(directory: Path) -> None:
    _results.append(directory.absolute())


def explained(error: OSError) -> str:
    """The error with its fix. If it names no file, the folder that has no free space is blamed."""
    if isinstance(error, shutil.Error) and isinstance(faults := error.args[0], list):
        _, target, cause = faults[0]  # `copytree` lists every file that failed
        error = OSError(errno.EIO, re.sub(r"^\[Errno \d+\] |: '.*", "", cause), target)
    settings = {
        **dict.fromkeys(_results, "--out"),
        cache_root(): CACHE_VARIABLE,
        Path(os.environ.get("TMPDIR") or tempfile.tempdir or "/tmp"): "TMPDIR",
    }
    if error.filename and isinstance(error.filename, str | Path):
        named = Path(error.filename).absolute()
        folders = [it for it in settings if named.is_relative_to(it) or it.is_relative_to(named)]
    else:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        folders = [it for it in settings if is_full and _has_no_room(it)]
    said = re.sub(r"^\[Errno \d+\] ", "", str(error))
    if not folders:
        return f"{said}. Check the free space and the permissions there."
    return (
        f"{said}. Check the free space and the permissions of {folders[0]}, "
        f"or name another folder with {settings[folders[0]]}."
    )


def _has_no_room(folder: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(folder).free < _ROOM_BYTES
    return False
