"""Labels as byte spans of a file, and as the lines that people count."""

import hashlib
import io
import os
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from trufflebench.sources.git import LFS_POINTER, is_lfs_pointer
from trufflebench.support.errors import InputError
from trufflebench.support.fields import as_on_disk
from trufflebench.tasks.source import WrittenLabel
from trufflebench.tasks.task import Span


@dataclass(frozen=True)
class SourceFile:
    path: str
    content: bytes

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @cached_property
    def lines(self) -> list[bytes]:
        """Only LF ends a line, as for git."""
        return io.BytesIO(self.content).readlines()

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.lines))]

    def span_of(self, first: int, last: int) -> Span:
        if last > len(self.lines):
            raise InputError(
                f"{self.path} has {len(self.lines)} lines, so there is no line {last}. "
                "Correct the range."
            )
        return self._line_starts[first - 1], self._line_starts[last]

    def lines_of(self, span: Span) -> tuple[int, int]:
        start, end = span
        return self.content.count(b"\n", 0, start) + 1, self.content.count(b"\n", 0, end - 1) + 1


@dataclass(frozen=True)
class Place:
    """What a label points at. Without a span, it is the whole file."""

    corpus: str
    file: SourceFile
    span: Span | None

    @property
    def extent(self) -> Span:
        return self.span or (0, len(self.file.content))

    @property
    def written(self) -> WrittenLabel:
        return WrittenLabel(self.file.path, self.span and self.file.lines_of(self.span))


def place_label(corpus: str, root: Path, label: WrittenLabel) -> Place:
    file = read_source_file(root, label.path)
    if not file.content:
        raise InputError(f"{label.path} is empty, so it holds no evidence. Label another file.")
    if is_lfs_pointer(file.content):
        raise InputError(f"{label.path} {LFS_POINTER}.")
    return Place(corpus, file, label.lines and file.span_of(*label.lines))


def read_source_file(root: Path, path: str) -> SourceFile:
    """The file has the path that the disk gives it, whose accents may be in another form."""
    path = os.path.relpath(as_on_disk(root / path), root)
    real = Path(os.path.realpath(root / path))
    if real != root / path:
        meant = real.relative_to(root) if real.is_relative_to(root) else "a file inside the corpus"
        raise InputError(f"{path} leads through a link, which no arm follows. Label {meant}.")
    if not os.path.isfile(real):
        raise InputError(f"{path} is not a file of the corpus. {_why_missing(root, path)}")
    try:
        return SourceFile(path, real.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Make it readable.") from error


def _why_missing(root: Path, path: str) -> str:
    for parent in Path(path).parents[:-1]:
        # Git keeps no empty directory, but leaves one in a submodule's place.
        if os.path.isdir(root / parent) and not os.listdir(root / parent):
            return (
                f"{parent} is empty, as a submodule is until it is checked out. "
                "Give the submodule a corpus of its own."
            )
    return "Write it from the corpus root, as in 'src/net.rs' or 'src/net.rs:40-62'."
