"""One hash over all that a tool would index in a corpus."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from trufflebench.sources.contents import Content, read_content
from trufflebench.sources.walk import IndexRules, indexable_files
from trufflebench.support.errors import InputError

_OVERSIZED = hashlib.sha256(b"oversized").digest()


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    files: dict[str, str]  # by path, the start of its hash
    text_files: int  # those whose contents are indexed, and not only their names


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
