"""Source evidence: the labelled bytes that a subject really delivered."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from trufflebench.record.events import Record
from trufflebench.scoring.replies import Excerpt, Hit, Location, SourceLine, location_of
from trufflebench.tasks.task import Label, Span, Task

TOKEN_BUDGETS = (500, 1000, 2000, 4000)


class EvidenceStep(Record):
    """A `show` that delivered verified lines of a labelled file, and the task's totals after it."""

    call: int  # counted from 1 within the attempt
    member: str
    path: str
    spans: list[tuple[int, int]]  # the verified bytes, with touching lines joined
    emitted_tokens: int | None  # null once any call's count is unknown
    label_overlap_count: int
    source_evidenced: int
    label_coverage: float | None = None


def recall_within_budgets(steps: Sequence[EvidenceStep], labels: int) -> dict[str, float]:
    """The share of the labels that had a byte shown by the calls that fit into each budget."""
    counted = [(it.emitted_tokens, it.label_overlap_count) for it in steps]
    scores = {}
    for budget in TOKEN_BUDGETS:
        within = (seen for spent, seen in counted if spent is not None and spent <= budget)
        scores[recall_within(budget)] = max(within, default=0) / labels
    return scores


def recall_within(budget: int) -> str:
    return f"recall_within_{budget}_tokens"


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


def gaps(spans: Iterable[Span], start: int, end: int) -> list[Span]:
    """The parts of `start..end` that the spans leave out."""
    edges = [start, *(min(max(at, start), end) for span in joined(spans) for at in span), end]
    return [it for it in zip(edges[::2], edges[1::2], strict=True) if it[0] < it[1]]


def share_shown(
    labelled: Iterable[tuple[Location, Span]], shown: Mapping[Location, Sequence[Span]]
) -> float:
    """The share of the labelled bytes that were shown. A byte in two labels counts once."""
    by_file = defaultdict(list)
    for location, span in labelled:
        by_file[location].append(span)
    size = lacking = 0
    for location, spans in by_file.items():
        for start, end in joined(spans):
            size += end - start
            lacking += sum(stop - at for at, stop in gaps(shown.get(location, ()), start, end))
    return (size - lacking) / size if size else 0.0


class Evidence:
    """Gathers one task's evidence from its whole, successful replies."""

    def __init__(self, task: Task, by_sha256: Mapping[str, bytes]) -> None:
        self._task = task
        self.sources = {location_of(label): by_sha256[label.sha256] for label in task.labels}
        self.revisions: dict[Location, str | None] = {}
        self._spans: dict[Location, list[Span]] = defaultdict(list)
        self.absent_fields: set[str] = set()

    def add_hit(self, hit: Hit) -> None:
        """A hit is never evidence. If it names a revision, later excerpts must be of that one."""
        if hit.revision and hit.location:
            self.revisions.setdefault(hit.location, hit.revision)

    def add_excerpt(self, excerpt: Excerpt) -> list[Span]:
        """Gives the bytes of a labelled file that it was verified to hold."""
        location = excerpt.location
        if location is None or location not in self.sources:
            return []
        if self.revisions.setdefault(location, excerpt.revision) == excerpt.revision:
            self.absent_fields.update(excerpt.absent_fields)
        spans = self.verified(excerpt)
        self._spans[location] = joined(self._spans[location] + spans)
        return spans

    def verified(self, excerpt: Excerpt) -> list[Span]:
        """The bytes that count as delivered, of an excerpt that has been added."""
        location = excerpt.location
        if location not in self.sources or self.revisions.get(location) != excerpt.revision:
            return []
        source = self.sources[location]
        return joined((it.start, it.end) for it in faithful_lines(excerpt, source))

    def step(
        self, excerpt: Excerpt, spans: list[Span], call: int, tokens: int | None
    ) -> EvidenceStep:
        """The record of the excerpt just added, which gave these spans."""
        assert excerpt.location
        return EvidenceStep(
            call=call,
            member=excerpt.location.corpus,
            path=excerpt.location.path.decode(),
            spans=spans,
            emitted_tokens=tokens,
            label_overlap_count=self.overlapped(),
            source_evidenced=len(self._task.labels) - len(self.missed()),
            label_coverage=self.coverage(),
        )

    def coverage(self) -> float:
        labelled = ((location_of(it), self._extent(it)) for it in self._task.labels)
        return share_shown(labelled, self._spans)

    def unshown(self, label: Label) -> list[Span]:
        return gaps(self._spans[location_of(label)], *self._extent(label))

    def _extent(self, label: Label) -> Span:
        return label.span_in(self.sources[location_of(label)])

    def is_covered(self, label: Label) -> bool:
        """Any valid line covers a label of the whole file."""
        spans = self._spans[location_of(label)]
        return covers(spans, *label.span) if label.span else bool(spans)

    def missed(self) -> list[Label]:
        return [label for label in self._task.labels if not self.is_covered(label)]

    def overlapped(self) -> int:
        """How many labels had any of their bytes delivered."""
        return sum(
            any(label.overlaps(span) for span in self._spans[location_of(label)])
            for label in self._task.labels
        )


def span_of_hit(hit: Hit, source: bytes) -> Span | None:
    """The hit's own span, or else that of its lines within the file. Only LF ends a line."""
    if hit.span or hit.lines is None:
        return hit.span
    starts, (first, last) = _line_starts(source), hit.lines
    last = min(last, len(starts) - 1)
    return (starts[first - 1], starts[last]) if 1 <= first <= last else None


@lru_cache(maxsize=16)  # a page has many hits in one file
def _line_starts(source: bytes) -> list[int]:
    """And the end of the last line."""
    return [0, *itertools.accumulate(map(len, re.findall(rb"[^\n]*\n|[^\n]+", source)))]


def faithful_lines(excerpt: Excerpt, source: bytes) -> Iterator[SourceLine]:
    """Those of its lines that the file really holds."""
    yield from (it for it in excerpt.lines if _is_faithful(it, source))
    if not excerpt.numbered:
        return
    lines = source.split(b"\n")
    starts = [0, *itertools.accumulate(len(it) + 1 for it in lines)]
    for place, (number, readings) in enumerate(excerpt.numbered, start=1):
        if not 1 <= number <= len(lines):
            continue
        is_end = place == len(excerpt.numbered) and not excerpt.next
        line, offset = lines[number - 1], starts[number - 1]
        parts = (_part_of(line, it, place == 1, is_end) for it in readings)
        if part := next(filter(None, parts), None):
            # A line that was printed to its end was printed with a line break.
            start, end = (
                offset + part[0],
                min(offset + part[1] + (part[1] == len(line)), len(source)),
            )
            if start < end:
                yield SourceLine(start, end, source[start:end], number)


def _part_of(line: bytes, text: bytes, may_start_late: bool, may_end_early: bool) -> Span | None:
    """Where the text lies in the line. None if it fits nowhere, or in several places."""
    if may_start_late and may_end_early:
        start = line.find(text)
        fits = start >= 0 and start == line.rfind(text)
    elif may_start_late:
        start, fits = len(line) - len(text), line.endswith(text)
    else:
        start, fits = 0, line.startswith(text) if may_end_early else line == text
    return (start, start + len(text)) if fits else None


def _is_faithful(line: SourceLine, source: bytes) -> bool:
    return (
        0 <= line.start < line.end <= len(source) and line.content == source[line.start : line.end]
    )
