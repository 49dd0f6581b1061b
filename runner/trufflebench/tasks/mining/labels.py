"""A commit's patches as labels in the base."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from trufflebench.sources.walk import IndexRules, indexable_files
from trufflebench.tasks.mining.history import Hunk, Patch, Version
from trufflebench.tasks.mining.reasons import DroppedError, Reason
from trufflebench.tasks.spans import Place, SourceFile, read_source_file

MOST_TOUCHED_FILES = 10
MOST_CHANGED_LINES = 200
MOST_LABELLED_FILES = 3
MOST_LABELS = 6

_GENERATED_PATH = re.compile(
    r"(^|/)(vendor|third[_-]party|generated|dist|node_modules)/|[.-]lock(\.\w+)?$"
    r"|\.(min\.\w+|map|snap|sum|pb\.\w+)$|_pb2\w*\.pyi?$|[._]generated\."
)
_GENERATED_MARK = re.compile(rb"(?i)@generated|do not edit|auto(matically)?[- ]?generated (by|f)")
_NOT_CODE_PATH = re.compile(
    r"(?i)(^|/)(\.[^/]+|(tests?|specs?)([_-]\w+)?|__tests__|testdata|fixtures|fuzz|docs?|examples?"
    r"|bench(es|marks?)?)(/|$)|(^|/)(test_[^/]*|conftest\.py|tests?\.\w+|[^./]+)$"
    r"|[._](tests?|spec)\.\w+$"
    r"|\.(md|rst|txt|adoc|toml|ya?ml|json|xml|ini|cfg|csv|svg|po|dic|mod|stderr)$"
)
_COMMENT_OR_IMPORT = re.compile(
    rb"\s*(//|/\*|\*(\s|/|$)|#(\s|$)|--(\s|$)|#\s*include\b|#!?\[(allow|doc)\b"
    rb"|((pub(\(\w+\))? )?use|import|using) [^(]*$|from \S+ import )"
)
_PUNCTUATION = b" \t\r\n{}()[],;"


class Labeller:
    def __init__(self, corpus: str, root: Path, rules: IndexRules) -> None:
        self._corpus, self._rules = corpus, rules
        # A name that is not UTF-8 has no spelling in a manifest.
        self._indexed = {
            it for it in indexable_files(root, rules) if not re.search("[\udc80-\udcff]", it)
        }
        self._read = cache(lambda path: read_source_file(root, path))

    def places(self, patches: Sequence[tuple[Patch, Version | None]]) -> list[Place]:
        if len(patches) > MOST_TOUCHED_FILES:
            raise DroppedError(Reason.BULK)
        edits = [(version, _edits(patch)) for patch, version in self._in_code(patches)]
        hunks = [hunk for _, in_file in edits for hunk in in_file]
        if not hunks:
            raise DroppedError(Reason.FORMATTING)
        if _size(hunks) > MOST_CHANGED_LINES:
            raise DroppedError(Reason.BULK)
        changed = sum(len(_logic(hunk.removed)) for hunk in hunks)
        if not changed:
            raise DroppedError(Reason.ONLY_ADDS)
        found = [(it, lines, own) for it, own in edits if it and (lines := _base_lines(it, own))]
        # A small edit beside the real work, which lies in new code, would be a wrong answer.
        at_base = sum(len(_logic([line for _, line in lines])) for _, lines, _ in found)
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
        code = [
            (patch, version)
            for patch, version in written
            if not _NOT_CODE_PATH.search(patch.old_path or patch.new_path)
        ]
        if not code:
            raise DroppedError(Reason.GENERATED if with_lines and not written else Reason.NO_CODE)
        return code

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
        if not self._rules.reads(file.content):
            raise DroppedError(Reason.UNINDEXED)
        if not all(_has_line(file, number, line) for number, line in lines):
            raise DroppedError(Reason.NOT_AT_BASE)  # a checkout filter rewrote the file
        numbers = {number for number, _ in lines}
        firsts = sorted(number for number in numbers if number - 1 not in numbers)
        lasts = sorted(number for number in numbers if number + 1 not in numbers)
        for first, last in zip(firsts, lasts, strict=True):
            if _logic(file.lines[first - 1 : last]):
                yield Place(self._corpus, file, file.span_of(first, last))


def _edits(patch: Patch) -> list[Hunk]:
    """The hunks that change what the code says, and do not just reflow or reorder it."""
    hunks = [hunk for hunk in patch.hunks if _squeezed(hunk.removed) != _squeezed(hunk.added)]
    removed = sorted(line.strip() for hunk in hunks for line in _logic(hunk.removed))
    added = sorted(line.strip() for hunk in hunks for line in _logic(hunk.added))
    return hunks if removed != added else []


def _base_lines(version: Version, hunks: list[Hunk]) -> list[tuple[int, bytes]]:
    lines = [line for hunk in hunks for line in version.base_lines(hunk)]
    return lines if _logic([text for _, text in lines]) else []


def _has_line(file: SourceFile, number: int, line: bytes) -> bool:
    return number <= len(file.lines) and file.lines[number - 1].rstrip() == line.rstrip()


def _logic(lines: list[bytes]) -> list[bytes]:
    return [line for line in _statements(lines) if line.strip(_PUNCTUATION)]


def _statements(lines: list[bytes]) -> list[bytes]:
    return [line for line in lines if not _COMMENT_OR_IMPORT.match(line)]


def _squeezed(lines: list[bytes]) -> bytes:
    return re.sub(rb"[\s,;]+", b"", b"".join(_statements(lines))).replace(b"'", b'"')


def _size(hunks: list[Hunk]) -> int:
    return sum(len(_logic(hunk.removed + hunk.added)) for hunk in hunks)
