"""Source evidence: the labelled bytes that a subject really delivered."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from trufflebench.formats.manifest import Label, Task
from trufflebench.formats.replies import Hit, Location, Row, Shown
from trufflebench.formats.wire import decode_path, line_matches


def location_of(task: Task, label: Label) -> Location:
    return Location(task.corpus, label.path.encode())


def covers(spans: Iterable[tuple[int, int]], start: int, end: int) -> bool:
    """Whether half-open spans leave no gap in `start..end`."""
    reached = start
    for span_start, span_end in sorted(spans):
        if span_start > reached:
            break
        reached = max(reached, span_end)
    return reached >= end


class Evidence:
    """Gathers one task's evidence from its whole, successful replies."""

    def __init__(
        self, task: Task, roots: Mapping[str, str], by_sha256: Mapping[str, bytes]
    ) -> None:
        self._task, self._roots = task, roots
        self._sources = {location_of(task, label): by_sha256[label.sha256] for label in task.labels}
        self._revisions: dict[Location, str] = {}
        self._spans: dict[Location, list[tuple[int, int]]] = defaultdict(list)
        self.absent_fields: set[str] = set()

    def add_hit(self, hit: Hit) -> None:
        """A hit is never evidence, but one that names a revision holds later shows to it."""
        if hit.revision and (location := hit.locate(self._roots)):
            self._revisions.setdefault(location, hit.revision)

    def add_show(self, shown: Shown) -> None:
        location = shown.locate(self._roots)
        if location not in self._sources or shown.verified is not True or not shown.revision:
            return
        assert location is not None
        if shown.member not in (None, location.member) or not self._is_own_root(shown.repository):
            return
        if self._revisions.setdefault(location, shown.revision) != shown.revision:
            return
        self.absent_fields.update(
            field for field in ("member", "repository") if getattr(shown, field) is None
        )
        source = self._sources[location]
        self._spans[location] += (
            (row.start, row.end) for row in shown.lines if row and _is_faithful(row, source)
        )

    def missed(self) -> list[Label]:
        return [
            label
            for label in self._task.labels
            if not covers(self._spans[location_of(self._task, label)], label.start, label.end)
        ]

    def overlapped(self) -> int:
        """How many labels had any of their bytes delivered."""
        return sum(
            any(
                start < label.end and label.start < end
                for start, end in self._spans[location_of(self._task, label)]
            )
            for label in self._task.labels
        )

    def _is_own_root(self, repository: object) -> bool:
        root = self._roots[self._task.corpus].encode(errors="surrogateescape")
        return repository is None or (
            isinstance(repository, str) and decode_path(repository) == root
        )


def _is_faithful(row: Row, source: bytes) -> bool:
    inside = 0 <= row.start < row.end <= len(source)
    return inside and line_matches(row.text, row.encoding, source[row.start : row.end])
