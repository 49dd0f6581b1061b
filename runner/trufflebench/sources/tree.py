"""Whole-directory operations."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path


def every_path(root: Path) -> Iterator[Path]:
    """`root` and all below it, without following links."""
    yield root
    for directory, subdirectories, files in os.walk(root):
        yield from (Path(directory, name) for name in subdirectories + files)


def make_world_readable(root: Path) -> None:
    """For what trufflebench itself wrote: a sandbox's user need not be the one who wrote it."""
    for path in every_path(root):
        mode = path.lstat().st_mode
        if not stat.S_ISLNK(mode):
            path.chmod(0o755 if stat.S_ISDIR(mode) or mode & stat.S_IXUSR else 0o644)
