"""Source archives, unpacked once into the cache."""

import lzma
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from trufflebench.sources.seals import kept_directory
from trufflebench.sources.tree import make_world_readable
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory

# RuntimeError: a zip that is encrypted, or compressed in a way that Python lacks.
_DAMAGED = (
    RuntimeError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
)


def unpacked_archive(sha256: str, checked_archive: Callable[[], Path]) -> Path:
    """The archive's files. If one directory holds them all, that directory is the root."""
    entry = cache_directory("archives") / sha256
    return kept_directory(entry, lambda tree: _unpack(checked_archive(), tree), "unpack an archive")


def _unpack(archive: Path, tree: Path) -> None:
    with tempfile.TemporaryDirectory(dir=tree.parent) as unpacked:
        _extract(archive, Path(unpacked))
        entries = list(Path(unpacked).iterdir())
        if len(entries) == 1 and entries[0].is_dir():
            entries = list(entries[0].iterdir())
        for entry in entries:
            entry.rename(tree / entry.name)
        make_world_readable(tree)


def _extract(archive: Path, destination: Path) -> None:
    """Only regular files are extracted, because without links no path can lead out.

    It does not use `extractall`, since Debian 12's Python has no extraction filters.
    """
    try:
        for name, mode, content in (_in_tar if tarfile.is_tarfile(archive) else _in_zip)(archive):
            if ".." in name.split("/"):
                raise tarfile.TarError(f"{name!r} lies outside it")
            path = destination / name.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            with content, path.open("wb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(0o644 | mode & stat.S_IXUSR)
    except _DAMAGED as error:
        raise InputError(
            f"the archive cannot be unpacked ({error}). Give a tar or zip file of the source."
        ) from error


def _in_tar(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    with tarfile.open(archive) as tar:
        for member in tar:
            with suppress(KeyError):  # a hard link to a file that the archive lacks
                if (member.isfile() or member.islnk()) and (content := tar.extractfile(member)):
                    yield member.name, member.mode, content


def _in_zip(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    with zipfile.ZipFile(archive) as zipped:
        for member in zipped.infolist():
            mode = member.external_attr >> 16
            from_finder = member.filename.startswith("__MACOSX/")
            if not (member.is_dir() or stat.S_ISLNK(mode) or from_finder):
                yield member.filename, mode, zipped.open(member)
