"""Finding a label's bytes in a newer tree, without guessing."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher, get_close_matches
from functools import cached_property
from itertools import islice
from pathlib import Path

from trufflebench.sources.walk import IndexRules, indexable_files
from trufflebench.support.errors import InputError
from trufflebench.tasks.spans import Place, SourceFile, read_source_file

# Where the same bytes occur several times, the lines around them tell the places apart.
_CONTEXT_LINES = (0, 1, 2, 4, 8, 16, 32)
_ALIKE = 0.75  # the share of its bytes that an edited line keeps


class Tree:
    def __init__(self, root: Path, rules: IndexRules) -> None:
        self._root, self._rules = root, rules

    def file(self, path: str) -> SourceFile | None:
        try:
            return read_source_file(self._root, path)
        except InputError:
            return None

    @cached_property
    def files(self) -> list[SourceFile]:
        files = map(self.file, indexable_files(self._root, self._rules))
        return [file for file in files if file and len(file.content) <= self._rules.largest_bytes]


def relocate(place: Place, old: Tree, new: Tree) -> Place | str:
    """The label's place in `new`, or why a person must choose one."""
    successor = new.file(place.file.path)
    if successor and successor.content == place.file.content:
        return Place(place.corpus, successor, place.span)
    if place.span is None:
        return "the file has changed" if successor else _renamed(place, old, new)
    found = successor and _sole_match(place, [place.file], [successor])
    if not found:
        others = [file for file in old.files if file.path != place.file.path]
        found = _sole_match(place, [place.file, *others], new.files)
    if found and successor and _was_edited(place, successor, found):
        return f"its lines have changed, and its old bytes at {found.written} may be a mere copy"
    if found:
        return found
    if copies := _matches(place, 0, new.files):
        listed = ", ".join(str(copy.written) for copy in copies)
        return f"its bytes are at {listed}, which may be other code that reads the same"
    return "its lines have changed" if successor else "its file is gone, and its lines with it"


def _was_edited(place: Place, successor: SourceFile, found: Place) -> bool:
    """Whether lines much like the label's, and new to its file, now stand where it stood."""
    if found in _matches(place, 1, [successor]):  # it has the neighbours that it had
        return False
    first, last = place.file.lines_of(place.extent)
    old, new = place.file.lines, successor.lines
    # Blank lines would align a file's parts that have nothing else in common.
    blocks = SequenceMatcher(lambda line: not line.strip(), old, new, autojunk=False).get_opcodes()
    standing: list[bytes] = []
    for tag, old_start, old_end, new_start, new_end in blocks:
        start, end = max(old_start, first - 1), min(old_end, last)
        if start < end and tag == "equal":
            standing += old[start:end]
        elif start < end:
            standing += new[new_start:new_end]
    if set(standing) <= set(old):
        return False
    labelled = [line.strip() for line in old[first - 1 : last] if line.strip()]
    stripped = [line.strip() for line in standing]
    alike = sum(bool(get_close_matches(line, stripped, 1, _ALIKE)) for line in labelled)
    return 2 * alike > len(labelled)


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
    """The one new place with the label's bytes.

    Those bytes must have been unique in the old files too. Otherwise the label's own lines may
    have been edited, and the match be a copy that was always there.
    """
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
