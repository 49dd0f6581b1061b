"""Source archives, unpacked once into the cache."""

import lzma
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
                tar.extractall(destination, filter=_without_outward_links)
        else:
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(destination)
    except _DAMAGED as error:
        raise InputError(
            f"the archive cannot be unpacked ({error}). Give a tar or zip file of the source."
        ) from error


def _without_outward_links(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
    try:
        return tarfile.data_filter(member, destination)
    except (tarfile.AbsoluteLinkError, tarfile.LinkOutsideDestinationError):
        return None  # real projects ship such links, and trufflepig indexes no link
