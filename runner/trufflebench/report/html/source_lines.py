"""The lines that the grader verified, picked out of the `show` replies that delivered them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from trufflebench.record.events import AttemptEnd, Call, PassStart
from trufflebench.record.journal import Line
from trufflebench.record.summary import EvidenceStep
from trufflebench.subjects.trufflepig.replies import Maybe, Reply, Row, read_reply

Attempt = tuple[str, str]  # a workload and a task


class SourceLine(NamedTuple):
    number: int | None  # as the subject gave it
    start: int
    end: int
    text: str


Excerpt = tuple[SourceLine, ...]


class _NumberedRow(Row):
    line: Maybe[int] = None


class _Listing(Reply):
    lines: list[Maybe[_NumberedRow]]


def read_excerpts(
    events: Iterable[Line], steps: Mapping[Attempt, Sequence[EvidenceStep]]
) -> Iterator[tuple[Attempt, list[Excerpt]]]:
    """One excerpt for each step, from the attempt that was graded."""
    held: dict[Excerpt, Excerpt] = {}  # once each, however many hits and tasks show the same lines
    for attempt, calls in _graded_attempts(events):
        if attempt in steps:
            excerpts = (_excerpt(step, calls) for step in steps[attempt])
            yield attempt, [held.setdefault(excerpt, excerpt) for excerpt in excerpts]


def _graded_attempts(events: Iterable[Line]) -> Iterator[tuple[Attempt, list[Line]]]:
    """Their calls stay unparsed, since few of them gave evidence."""
    calls: list[Line] = []
    for line in events:
        kind, phase = line.kind()
        if kind == "call":
            if phase == "measure":
                calls.append(line)
            continue
        stamp, event = line.event()
        if (stamp.round or 1) > 1:
            return  # quality comes from round 1
        match event:
            case PassStart():
                calls = []
            case AttemptEnd():
                if stamp.workload and stamp.task and not event.unready:
                    yield (stamp.workload, stamp.task), calls
                calls = []


def _excerpt(step: EvidenceStep, calls: Sequence[Line]) -> Excerpt:
    if not 0 < step.call <= len(calls):
        return ()
    _, call = calls[step.call - 1].event()
    assert isinstance(call, Call)
    _, listing = read_reply(call, _Listing)
    lines = {
        (row.start, row.end, row.text): SourceLine(row.line, row.start, row.end, _readable(row))
        for row in (listing.lines if listing else ())
        if row and any(start <= row.start < row.end <= end for start, end in step.spans)
    }
    return tuple(_undisputed([lines[key] for key in sorted(lines)]))


def _readable(row: Row) -> str:
    """Escaped bytes stay escaped, but for the line's end."""
    return re.sub(r"(\\x0d)?\\x0a$", "\n", row.text) if row.encoding == "byte-escaped" else row.text


def _undisputed(lines: Sequence[SourceLine]) -> Iterator[SourceLine]:
    """Of two rows that claim the same bytes, nothing here tells which one was verified."""
    reached = 0
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        if line.start >= reached and (following is None or line.end <= following.start):
            yield line
        reached = max(reached, line.end)
