"""One hash over all that trufflepig would index in a corpus."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from trufflebench.errors import InputError
from trufflebench.sources.walk import LARGEST_INDEXED_BYTES, indexable_files


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    files: tuple[str, ...]
    text_files: int  # those whose contents are indexed, and not only their names


def fingerprint(root: Path) -> Fingerprint:
    digest = hashlib.sha256()
    text_files = 0
    try:
        files = tuple(indexable_files(root))
        for path in files:
            seen = os.stat(root / path)
            version = (seen.st_ino, seen.st_mtime_ns, seen.st_ctime_ns)
            content_hash, is_text = _examine(os.path.join(root, path), seen.st_size, version)
            digest.update(os.fsencode(path) + b"\0" + content_hash)
            text_files += is_text
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be read ({error.strerror}), and trufflepig would skip it "
            "without a word. Make it readable, or list it in an ignore file."
        ) from error
    return Fingerprint(digest.hexdigest(), files, text_files)


@cache  # a run takes many fingerprints; `version` makes it read a file again only if it changed
def _examine(path: str, size: int, version: tuple[int, ...]) -> tuple[bytes, bool]:
    if size > LARGEST_INDEXED_BYTES:
        return hashlib.sha256(b"oversized").digest(), False
    content = Path(path).read_bytes()
    return hashlib.sha256(b"content:" + content).digest(), b"\0" not in content
