"""A commit's patches as labels in the base."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

from trufflebench.sources.git import is_lfs_pointer
from trufflebench.sources.walk import IndexRules, indexable_files
from trufflebench.tasks.mining import code
from trufflebench.tasks.mining.code import logic
from trufflebench.tasks.mining.history import Hunk, Patch, Version
from trufflebench.tasks.mining.reasons import DroppedError, Reason
from trufflebench.tasks.spans import Place, SourceFile, read_source_file

MOST_TOUCHED_FILES = 10
MOST_CHANGED_LINES = 200
MOST_LABELLED_FILES = 3
MOST_LABELS = 6
FEWEST_RESTATED_LINES = 3
MOST_INSERTED_PER_EDITED_LINE = 4

_GENERATED_PATH = re.compile(
    r"(^|/)(vendor|third[_-]party|generated|dist|node_modules)/|[.-]lock(\.\w+)?$"
    r"|\.(min\.\w+|map|snap|sum|pb\.\w+)$|_pb2\w*\.pyi?$|[._]generated\."
)
_GENERATED_MARK = re.compile(rb"(?i)@generated|do not edit|auto(matically)?[- ]?generated (by|f)")


class Labeller:
    def __init__(self, corpus: str, root: Path, rules: IndexRules) -> None:
        self._corpus, self._rules = corpus, rules
        # A name that is not UTF-8 has no spelling in a manifest.
        self._indexed = {
            it for it in indexable_files(root, rules) if not re.search("[\udc80-\udcff]", it)
        }
        self._read = cache(lambda path: read_source_file(root, path))
        self._without_logic = cache(lambda path: code.lines_without_logic(self._read(path)))

    def places(self, patches: Sequence[tuple[Patch, Version | None]]) -> list[Place]:
        if len(patches) > MOST_TOUCHED_FILES:
            raise DroppedError(Reason.BULK)
        edits = [(it, self._edits(patch, it)) for patch, it in self._in_code(patches)]
        # Code that changes along with CI mostly just pleases a new linter or platform.
        if any(code.sets_up_ci(patch.new_path or patch.old_path) for patch, _ in patches):
            raise DroppedError(Reason.CI)
        hunks = [hunk for _, in_file in edits for hunk in in_file]
        if not hunks:
            raise DroppedError(Reason.FORMATTING)
        if _size(hunks) > MOST_CHANGED_LINES:
            raise DroppedError(Reason.BULK)
        changed = sum(len(logic(hunk.removed)) for hunk in hunks)
        # Only old lines can be labels, so they say little of a commit that mostly inserts.
        inserted = _size([hunk for hunk in hunks if not logic(hunk.removed)])
        if inserted > MOST_INSERTED_PER_EDITED_LINE * (_size(hunks) - inserted):
            raise DroppedError(Reason.ONLY_ADDS)
        found = [(it, lines, own) for it, own in edits if it and (lines := _base_lines(it, own))]
        # A small edit beside the real work, which lies in new code, would be a wrong answer.
        at_base = sum(len(logic([line for _, line in lines])) for _, lines, _ in found)
        if 2 * at_base <= changed or 2 * sum(_size(own) for *_, own in found) <= _size(hunks):
            raise DroppedError(Reason.NOT_AT_BASE)
        places = [place for it, lines, _ in found for place in self._spans(it.base_path, lines)]
        if len(found) > MOST_LABELLED_FILES or len(places) > MOST_LABELS:
            raise DroppedError(Reason.BULK)
        return places

    def _in_code(
        self, patches: Sequence[tuple[Patch, Version | None]]
    ) -> list[tuple[Patch, Version | None]]:
        with_lines = [(patch, version) for patch, version in patches if patch.hunks]
        written = [pair for pair in with_lines if not self._is_generated(*pair)]
        in_code = [pair for pair in written if code.is_code(pair[0].old_path or pair[0].new_path)]
        if not in_code:
            raise DroppedError(Reason.GENERATED if with_lines and not written else Reason.NO_CODE)
        return in_code

    def _edits(self, patch: Patch, version: Version | None) -> list[Hunk]:
        """The hunks that change what the code does, and do not just reflow or reorder it."""
        path = patch.old_path or patch.new_path
        hunks = [
            hunk
            for hunk in (self._without_prose(it, version) for it in patch.hunks)
            if code.meaning(hunk.removed, path) != code.meaning(hunk.added, path)
        ]
        removed = sorted(line.strip() for hunk in hunks for line in logic(hunk.removed))
        added = sorted(line.strip() for hunk in hunks for line in logic(hunk.added))
        return hunks if removed != added else []

    def _without_prose(self, hunk: Hunk, version: Version | None) -> Hunk:
        """Blanks removed docstrings and the like. If only those went, the added lines go too."""
        if version is None or version.base_path not in self._indexed or not hunk.removed:
            return hunk
        numbers = self._without_logic(version.base_path)
        prose = {line for number, line in version.base_lines(hunk) if number in numbers}
        removed = [b"" if line in prose else line for line in hunk.removed]
        return Hunk(hunk.start, removed, [] if logic(prose) and not logic(removed) else hunk.added)

    def _is_generated(self, patch: Patch, version: Version | None) -> bool:
        if _GENERATED_PATH.search(patch.old_path or patch.new_path):
            return True
        if version is None or version.base_path not in self._indexed:
            return False
        return _GENERATED_MARK.search(self._read(version.base_path).content, 0, 500) is not None

    def _spans(self, path: str, lines: list[tuple[int, bytes]]) -> Iterator[Place]:
        if path not in self._indexed:
            raise DroppedError(Reason.UNINDEXED)
        file = self._read(path)
        if not self._rules.reads(file.content) or is_lfs_pointer(file.content):
            raise DroppedError(Reason.UNINDEXED)
        if not all(_has_line(file, number, line) for number, line in lines if line):
            raise DroppedError(Reason.NOT_AT_BASE)  # a checkout filter rewrote the file
        for _, run in groupby(enumerate(lines), key=lambda it: it[1][0] - it[0]):
            if numbers := _trimmed([numbered for _, numbered in run]):
                yield Place(self._corpus, file, file.span_of(numbers[0], numbers[-1]))


def only_restates(patches: Sequence[Patch]) -> bool:
    """Whether several lines are rewritten using only names that they had, and no test changes."""
    paths = [patch.new_path or patch.old_path for patch in patches]
    in_code = (patch for patch, path in zip(patches, paths, strict=True) if code.is_code(path))
    hunks = [hunk for patch in in_code for hunk in patch.hunks]
    removed = [line for hunk in hunks for line in logic(hunk.removed)]
    used = code.names_in(line for hunk in hunks for line in hunk.added)
    is_rewrite = len(removed) >= FEWEST_RESTATED_LINES and set() < used <= code.names_in(removed)
    return is_rewrite and not any(map(code.is_test, paths))


def _trimmed(run: list[tuple[int, bytes]]) -> list[int]:
    """The numbers of its lines of logic, so that no label begins or ends with a comment."""
    return [number for number, line in run if logic([line])]


def _base_lines(version: Version, hunks: list[Hunk]) -> list[tuple[int, bytes]]:
    lines = [line for hunk in hunks for line in version.base_lines(hunk)]
    return lines if logic([text for _, text in lines]) else []


def _has_line(file: SourceFile, number: int, line: bytes) -> bool:
    return number <= len(file.lines) and file.lines[number - 1].rstrip() == line.rstrip()


def _size(hunks: list[Hunk]) -> int:
    return sum(len(logic(hunk.removed + hunk.added)) for hunk in hunks)
