"""Whole-directory operations."""

import os
import shutil
import stat
from collections.abc import Container, Iterator
from itertools import chain
from pathlib import Path


def every_path(root: Path) -> Iterator[Path]:
    """`root` and all below it, without following links."""
    yield root
    for directory, subdirectories, files in os.walk(root):
        yield from (Path(directory, name) for name in subdirectories + files)


def make_world_readable(root: Path) -> None:
    """A sandbox may run as another user. Use this only on what trufflebench itself wrote."""
    for path, seen in chain([("", root.lstat())], stats_below(root) if root.is_dir() else ()):
        wanted = 0o755 if stat.S_ISDIR(seen.st_mode) or seen.st_mode & stat.S_IXUSR else 0o644
        if not stat.S_ISLNK(seen.st_mode) and stat.S_IMODE(seen.st_mode) != wanted:
            os.chmod(f"{root}/{path}".rstrip("/"), wanted)


def stats_below(root: Path, pruned: Container[str] = ()) -> Iterator[tuple[str, os.stat_result]]:
    """Each entry by its relative path, in a stable order. No link is followed."""
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        with os.scandir(f"{root}/{prefix}") as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.name not in pruned:
                yield prefix + entry.name, entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{entry.name}/")


def link_or_copy(source: str | Path, destination: str | Path) -> None:
    """Use it only within the cache, which nobody edits, since a hard link shares every change."""
    try:
        os.link(source, destination)
    except OSError:  # not every file system has hard links
        shutil.copy(source, destination)
