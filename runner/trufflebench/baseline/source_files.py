"""Reading a corpus's files, and naming spans of them."""

import hashlib
import io
import itertools
from pathlib import Path
from typing import NamedTuple

from trufflebench.baseline.errors import CallError
from trufflebench.subjects.trufflepig.files import INDEXED


class Region(NamedTuple):
    """Half-open bytes and inclusive, one-based lines of one revision of a file."""

    path: str  # relative to the root
    revision: str | None  # None for a file that is not text, and so is known by name alone
    start: int
    end: int
    start_line: int
    end_line: int
    name: str | None = None  # what is defined here


class TextFile:
    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.content = content
        self.revision = hashlib.sha256(content).hexdigest()

    def lines(self) -> list[bytes]:
        """With their endings. Unlike in `splitlines`, a lone carriage return ends no line."""
        return io.BytesIO(self.content).readlines()

    def region_of_lines(self, first: int, last: int) -> Region:
        """Lines past the end of the file are left out."""
        offsets = [0, *itertools.accumulate(map(len, self.lines()[:last]))]
        last = len(offsets) - 1
        if first > max(last, 1):
            raise CallError("invalid_target", f"{self.path} has only {last} lines")
        return Region(self.path, self.revision, offsets[first - 1], offsets[-1], first, last or 1)


def name_only_region(path: str) -> Region:
    return Region(path, None, 0, 0, 1, 1)


def read_text_file(root: Path, path: str) -> TextFile | None:
    """None for a file that is binary or oversized; OSError for one that cannot be read."""
    if not (root / path).is_file():  # opening a FIFO would block
        raise FileNotFoundError(f"{path} is not a file")
    with (root / path).open("rb") as file:
        content = file.read(INDEXED.largest_bytes + 1)
    if not INDEXED.reads(content):
        return None
    return TextFile(path, content)


def read_unchanged(root: Path, region: Region) -> TextFile:
    """The file of a region, which must still be at the region's revision."""
    if region.revision is None:
        raise excluded(region.path)
    try:
        source = read_text_file(root, region.path)
    except OSError:
        source = None
    if source is None or source.revision != region.revision:
        raise CallError("stale_source", f"{region.path} has changed; index and search again")
    return source


def excluded(path: str) -> CallError:
    return CallError("source_excluded", f"{path} is binary or larger than 2 MiB")
