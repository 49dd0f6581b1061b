"""Source evidence: the labelled bytes that a subject really delivered."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from trufflebench.record.summary import EvidenceStep
from trufflebench.subjects.trufflepig.replies import Hit, Location, Row, Shown, names_root
from trufflebench.subjects.trufflepig.wire import line_matches
from trufflebench.tasks.any_manifest import AnyLabel, AnyTask, member_of

Span = tuple[int, int]  # half-open bytes


def location_of(task: AnyTask, label: AnyLabel) -> Location:
    return Location(member_of(task, label), label.path.encode())


def joined(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that touch or overlap made one."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


def covers(spans: Iterable[Span], start: int, end: int) -> bool:
    """Whether the spans leave no gap in `start..end`."""
    return any(first <= start and end <= last for first, last in joined(spans))


def overlaps(span: Span, label: AnyLabel) -> bool:
    """Every span overlaps a label of the whole file."""
    if label.start is None or label.end is None:
        return True
    return span[0] < label.end and label.start < span[1]


class Evidence:
    """Gathers one task's evidence from its whole, successful replies."""

    def __init__(
        self, task: AnyTask, roots: Mapping[str, str], by_sha256: Mapping[str, bytes]
    ) -> None:
        self._task, self._roots = task, roots
        self.sources = {location_of(task, label): by_sha256[label.sha256] for label in task.labels}
        self.revisions: dict[Location, str] = {}
        self._spans: dict[Location, list[Span]] = defaultdict(list)
        self.absent_fields: set[str] = set()

    def add_hit(self, hit: Hit) -> None:
        """A hit is never evidence, but one that names a revision holds later shows to it."""
        if hit.revision and (location := hit.locate(self._roots)):
            self.revisions.setdefault(location, hit.revision)

    def add_show(self, shown: Shown) -> list[Span]:
        """Gives the bytes of a labelled file that it was verified to hold."""
        location = shown.locate(self._roots)
        if location not in self.sources or shown.verified is not True or not shown.revision:
            return []
        assert location is not None
        if shown.member not in (None, location.member):
            return []
        if not (shown.repository is None or names_root(shown.repository, self._roots[location[0]])):
            return []
        if self.revisions.setdefault(location, shown.revision) != shown.revision:
            return []
        self.absent_fields.update(
            field for field in ("member", "repository") if getattr(shown, field) is None
        )
        source = self.sources[location]
        spans = joined((it.start, it.end) for it in shown.lines if it and _is_faithful(it, source))
        self._spans[location] = joined(self._spans[location] + spans)
        return spans

    def step(self, shown: Shown, spans: list[Span], call: int, tokens: int | None) -> EvidenceStep:
        """The record of the show just added, which gave these spans."""
        location = shown.locate(self._roots)
        assert location
        return EvidenceStep(
            call=call,
            member=location.member,
            path=location.path.decode(),
            spans=spans,
            emitted_tokens=tokens,
            label_overlap_count=self.overlapped(),
            source_evidenced=len(self._task.labels) - len(self.missed()),
        )

    def is_covered(self, label: AnyLabel) -> bool:
        """Any valid line covers a label of the whole file."""
        spans = self._spans[location_of(self._task, label)]
        if label.start is None or label.end is None:
            return bool(spans)
        return covers(spans, label.start, label.end)

    def missed(self) -> list[AnyLabel]:
        return [label for label in self._task.labels if not self.is_covered(label)]

    def overlapped(self) -> int:
        """How many labels had any of their bytes delivered."""
        return sum(
            any(overlaps(span, label) for span in self._spans[location_of(self._task, label)])
            for label in self._task.labels
        )


def _is_faithful(row: Row, source: bytes) -> bool:
    inside = 0 <= row.start < row.end <= len(source)
    return inside and line_matches(row.text, row.encoding, source[row.start : row.end])
