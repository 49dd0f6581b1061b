"""Source archives, unpacked once into the cache."""

import lzma
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from trufflebench.errors import InputError
from trufflebench.locations import cache_directory, staged_directory
from trufflebench.sources.tree import make_world_readable

_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


def unpacked_archive(sha256: str, checked_archive: Callable[[], Path]) -> Path:
    """The archive's files. If one directory holds them all, that directory is the root."""
    destination = cache_directory("archives") / sha256
    if destination.is_dir():
        return destination
    archive = checked_archive()
    with (
        staged_directory(destination) as tree,
        tempfile.TemporaryDirectory(prefix=".staging-", dir=destination.parent) as unpacked,
    ):
        _extract(archive, unpacked)
        entries = list(Path(unpacked).iterdir())
        if len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink():
            entries = list(entries[0].iterdir())
        for entry in entries:
            entry.rename(tree / entry.name)
        make_world_readable(tree)
    return destination


def _extract(archive: Path, destination: str) -> None:
    try:
        if tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tar:
                _extract_regular_files(tar, Path(destination))
        else:
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(destination)
    except _DAMAGED as error:
        raise InputError(
            f"the archive cannot be unpacked ({error}). Give a tar or zip file of the source."
        ) from error


def _extract_regular_files(tar: tarfile.TarFile, destination: Path) -> None:
    """Debian 12's Python has no extraction filters. With no link made, no path can lead out.

    Real projects ship symbolic links, and trufflepig indexes none, so they are left out.
    """
    for member in tar:
        if ".." in member.name.split("/"):
            raise tarfile.TarError(f"{member.name!r} lies outside it")
        try:
            content = tar.extractfile(member) if member.isfile() or member.islnk() else None
        except KeyError:  # a hard link to a file that the archive lacks
            continue
        if content:
            path = destination / member.name.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(0o644 | member.mode & stat.S_IXUSR)
