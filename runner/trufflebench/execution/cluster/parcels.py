"""Folders on their way between hosts: one archive each, in chunks, proven by a hash."""

import hashlib
import json
import stat
import tarfile
import tempfile
from pathlib import Path
from typing import IO

from trufflebench.sources.contents import contents_of, digest_of
from trufflebench.sources.tree import stats_below
from trufflebench.support.errors import ArmError
from trufflebench.support.locations import cache_directory

CHUNK_BYTES = 16 << 20


def new_parcel() -> IO[bytes]:
    """It has no name, so a kill leaves none. It is not under /tmp, which may be held in memory."""
    return tempfile.TemporaryFile(dir=cache_directory("scratch"))


def folder_digest(folder: Path) -> str:
    """Empty folders count too, since a tool may need those of its index."""
    folders = [path for path, it in stats_below(folder) if stat.S_ISDIR(it.st_mode)]
    described = json.dumps([digest_of(contents_of(folder)), folders])
    return hashlib.sha256(described.encode()).hexdigest()


def pack(folder: Path, parcel: IO[bytes]) -> None:
    with tarfile.open(fileobj=parcel, mode="w") as archive:
        archive.add(folder, ".", filter=_without_owner)
    parcel.seek(0)


def unpack(parcel: IO[bytes], folder: Path, digest: str) -> None:
    parcel.seek(0)
    with tarfile.open(fileobj=parcel, mode="r:") as archive:
        # `pack` made it, and an index may hold links to paths of its container.
        archive.extraction_filter = lambda entry, _: entry
        archive.extractall(folder)
    if folder_digest(folder) != digest:
        raise ArmError("a folder changed on its way between two hosts. Try again with --resume.")


def _without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry
