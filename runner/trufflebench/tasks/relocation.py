"""Finding a label's bytes in a newer tree, without guessing."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from trufflebench.errors import InputError
from trufflebench.sources.walk import LARGEST_INDEXED_BYTES, indexable_files
from trufflebench.tasks.spans import Place, SourceFile, read_source_file

# Where a span has twins, the lines around it tell them apart.
_CONTEXT_LINES = (0, 1, 2, 4, 8, 16, 32)


class Tree:
    def __init__(self, root: Path) -> None:
        self._root = root

    def file(self, path: str) -> SourceFile | None:
        try:
            return read_source_file(self._root, path)
        except InputError:
            return None

    @cached_property
    def files(self) -> list[SourceFile]:
        files = map(self.file, indexable_files(self._root))
        return [file for file in files if file and len(file.content) <= LARGEST_INDEXED_BYTES]


def relocate(place: Place, old: Tree, new: Tree) -> Place | str:
    """The label's place in `new`, or why a person must choose one."""
    successor = new.file(place.file.path)
    if successor and successor.content == place.file.content:
        return Place(place.corpus, successor, place.span)
    if place.span is None:
        return "the file has changed" if successor else _renamed(place, old, new)
    if successor and (found := _sole_match(place, [place.file], [successor])):
        return found
    others = [file for file in old.files if file.path != place.file.path]
    if found := _sole_match(place, [place.file, *others], new.files):
        return found
    if copies := _matches(place, 0, new.files):
        listed = ", ".join(str(copy.written) for copy in copies)
        return f"its bytes are at {listed}, which may be other code that reads the same"
    return "its lines have changed" if successor else "its file is gone, and its lines with it"


def _renamed(place: Place, old: Tree, new: Tree) -> Place | str:
    before, after = (
        [file for file in tree.files if file.content == place.file.content] for tree in (old, new)
    )
    if len(before) <= 1 and len(after) == 1:
        return Place(place.corpus, after[0], None)
    if after:
        return f"the file is gone, and {', '.join(it.path for it in after)} may be mere copies"
    return "the file is gone"


def _sole_match(place: Place, before: list[SourceFile], after: list[SourceFile]) -> Place | None:
    """Unique on both sides. Unique after alone, it could be the twin of a span that was edited."""
    for context in _CONTEXT_LINES:
        matches = _matches(place, context, after)
        if not matches:
            break
        if len(matches) == 1 and len(_matches(place, context, before)) == 1:
            return matches[0]
    return None


def _matches(place: Place, context: int, files: Iterable[SourceFile]) -> list[Place]:
    """The first few places that have the span's bytes, with `context` lines on either side."""
    start, end = outer = place.extent
    if context:
        first, last = place.file.lines_of(place.extent)
        outer = place.file.span_of(
            max(1, first - context), min(len(place.file.lines), last + context)
        )
    needle = place.file.content[outer[0] : outer[1]]
    edges = _line_edges(place.file.content, *outer)
    found = (
        Place(place.corpus, file, (at + start - outer[0], at + end - outer[0]))
        for file in files
        for at in _offsets(file.content, needle)
        if _line_edges(file.content, at, at + len(needle)) == edges
    )
    return list(islice(found, 5))


def _offsets(content: bytes, needle: bytes) -> Iterator[int]:
    at = content.find(needle)
    while at >= 0:
        yield at
        at = content.find(needle, at + 1)


def _line_edges(content: bytes, start: int, end: int) -> tuple[bool, bool]:
    """A line that gained a prefix, such as `// `, still holds its old bytes but is another line."""
    begins_a_line = start == 0 or content[start - 1 : start] == b"\n"
    return begins_a_line, end == len(content) or b"\n" in content[end - 1 : end + 1]
