"""Hashes of what files hold, and stamps that show cheaply whether any was touched."""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from trufflebench.sources.tree import stats_below
from trufflebench.sources.walk import IndexRules, indexable_files
from trufflebench.support.errors import InputError

_CHUNK_BYTES = 1 << 20

_OVERSIZED = hashlib.sha256(b"oversized").digest()


class Content(NamedTuple):
    kind: Literal["file", "program", "link"]
    digest: str  # for a link, its target instead
    size_bytes: int = 0
    is_text: bool = False


def read_content(
    path: str, seen: os.stat_result, also: Callable[[bytes], object] | None = None
) -> Content:
    """`also` is called with each chunk that is hashed, so a copy needs no second read."""
    if stat.S_ISLNK(seen.st_mode):
        return Content("link", os.readlink(path))
    digest, size, is_text = hashlib.sha256(b"content:"), 0, True
    # Not `open`: for thousands of small files, its own system calls would double the time.
    file = os.open(path, os.O_RDONLY)
    try:
        while size < seen.st_size and (chunk := os.read(file, min(seen.st_size, _CHUNK_BYTES))):
            digest.update(chunk)
            size, is_text = size + len(chunk), is_text and b"\0" not in chunk
            if also:
                also(chunk)
    finally:
        os.close(file)
    kind: Literal["file", "program"] = "program" if seen.st_mode & stat.S_IXUSR else "file"
    return Content(kind, digest.hexdigest(), size, is_text)


def contents_of(root: Path) -> dict[str, Content]:
    return {
        path: read_content(f"{root}/{path}", seen)
        for path, seen in stats_below(root)
        if not stat.S_ISDIR(seen.st_mode)
    }


def digest_of(contents: Mapping[str, Content]) -> str:
    return _hashed(sorted((path, it.kind, it.digest) for path, it in contents.items()))


def cache_stamp(root: Path) -> str:
    """For a directory of the cache. It leaves out ctime, which each new hard link moves."""
    return _hashed(
        [
            path if stat.S_ISDIR(it.st_mode) else (path, it.st_ino, it.st_size, it.st_mtime_ns)
            for path, it in stats_below(root)
        ]
    )


def checkout_stamp(root: Path, pruned: Container[str]) -> str:
    """The stamp changes with any edit below `root`, even one that was undone."""
    entries = [("", root.stat()), *stats_below(root, pruned)]
    return _hashed([(path, it.st_ino, it.st_mtime_ns, it.st_ctime_ns) for path, it in entries])


def _hashed(entries: object) -> str:
    return hashlib.sha256(json.dumps(entries).encode()).hexdigest()


@dataclass(frozen=True)
class Fingerprint:
    """One hash over all that a tool would index in a corpus."""

    digest: str
    files: dict[str, str]  # by path, the start of its hash
    text_files: int  # those whose contents are indexed, and not only their names


def indexed_paths(files: Mapping[str, str]) -> set[str]:
    """Of a fingerprint's files, those that are not too large to be read."""
    return {path for path, start in files.items() if start != _OVERSIZED[:8].hex()}


def fingerprint(root: Path, indexed: IndexRules, known: Mapping[str, Content] = {}) -> Fingerprint:
    """The files in `known` are not read again."""
    digest = hashlib.sha256()
    files, text_files = {}, 0
    try:
        for path in indexable_files(root, indexed):
            content = known.get(path) or _read_unless_oversized(f"{root}/{path}", indexed)
            is_indexed = content.size_bytes <= indexed.largest_bytes
            content_hash = bytes.fromhex(content.digest) if is_indexed else _OVERSIZED
            digest.update(os.fsencode(path) + b"\0" + content_hash)
            files[path] = content_hash[:8].hex()
            text_files += is_indexed and content.is_text
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be read ({error.strerror}), and an indexer would skip it "
            "without a word. Run as its owner or a member of its group, or list it in an ignore "
            "file."
        ) from error
    return Fingerprint(digest.hexdigest(), files, text_files)


def _read_unless_oversized(path: str, indexed: IndexRules) -> Content:
    seen = os.lstat(path)
    is_oversized = seen.st_size > indexed.largest_bytes
    return Content("file", "", seen.st_size) if is_oversized else read_content(path, seen)
