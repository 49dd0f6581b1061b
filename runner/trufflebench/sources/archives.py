"""Unpacking a tar or zip file into the cache, whichever system's tool made it."""

import lzma
import re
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

from trufflebench.sources.cache_entries import discard, kept_directory
from trufflebench.sources.tree import make_world_readable
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory

# What Finder, macOS's tar and Explorer add. Beside the top folder, it would hide the root.
_LITTER = re.compile(r"(^|/)(__MACOSX/|\._[^/]*$|\.DS_Store$|Thumbs\.db$|desktop\.ini$)")
_UTF_8_NAME, _WINDOWS = 0x800, (0, 10, 11, 14)  # a zip entry's flag, and its systems
# RuntimeError: a zip that is encrypted, or compressed in a way that Python lacks.
_DAMAGED = (
    RuntimeError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    FileExistsError,  # these three: one name is both a file and a folder
    IsADirectoryError,
    NotADirectoryError,
)


def unpacked_directory(sha256: str) -> Path:
    return cache_directory("archives") / f"{sha256}.tree"


def unpacked_archive(sha256: str, checked_archive: Callable[[], Path]) -> Path:
    """The archive's files. If one directory holds them all, that directory is the root."""
    entry = unpacked_directory(sha256)
    discard(entry.with_name(sha256))  # release 0.1.0's, which may have the wrong root or names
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
            if _LITTER.search(name):
                continue
            path = destination / name.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            with content, path.open("wb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(0o644 | mode & stat.S_IXUSR)
    except (*_DAMAGED, OSError) as error:
        if not isinstance(error, _DAMAGED) and error.errno:  # bzip2's and gzip's faults have none
            raise
        cause = str(error).replace("File is not a zip file", "it is damaged, or of another kind")
        raise InputError(
            f"the archive cannot be unpacked ({cause}). Give a zip file, or a tar file that is "
            "plain or compressed with gzip, bzip2 or xz."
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
            name, is_from_windows = member.filename, member.create_system in _WINDOWS
            if not member.flag_bits & _UTF_8_NAME and name == member.orig_filename:
                # Linux and macOS store the name's own bytes, and Windows UTF-8 or its code page.
                with suppress(UnicodeDecodeError):
                    errors = "strict" if is_from_windows else "surrogateescape"
                    name = name.encode("cp437").decode(errors=errors)
            if is_from_windows:  # PowerShell writes backslashes
                name = name.replace("\\", "/")
            if not (name.endswith("/") or stat.S_ISLNK(mode)):
                yield name, mode, zipped.open(member)
