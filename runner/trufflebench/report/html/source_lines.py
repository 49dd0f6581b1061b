"""The lines that the grader verified, picked out of the `show` replies that delivered them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from trufflebench.formats.events import AttemptEnd, Call, Event, PassStart, Stamp
from trufflebench.formats.replies import Maybe, Reply, Row, read_reply
from trufflebench.formats.summary import EvidenceStep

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
    events: Iterable[tuple[Stamp, Event]], steps: Mapping[Attempt, Sequence[EvidenceStep]]
) -> dict[Attempt, list[Excerpt]]:
    """One excerpt for each step, from the attempt that was graded."""
    return {
        attempt: [_excerpt(step, calls) for step in steps[attempt]]
        for attempt, calls in _graded_attempts(events)
        if attempt in steps
    }


def _graded_attempts(events: Iterable[tuple[Stamp, Event]]) -> Iterator[tuple[Attempt, list[Call]]]:
    calls: list[Call] = []
    for stamp, event in events:
        if (stamp.round or 1) > 1:
            return  # quality comes from round 1
        match event:
            case PassStart():
                calls = []
            case Call() if stamp.phase == "measure":
                calls.append(event)
            case AttemptEnd():
                if stamp.workload and stamp.task and not event.unready:
                    yield (stamp.workload, stamp.task), calls
                calls = []


def _excerpt(step: EvidenceStep, calls: Sequence[Call]) -> Excerpt:
    if not 0 < step.call <= len(calls):
        return ()
    _, listing = read_reply(calls[step.call - 1], _Listing)
    lines = {
        (row.start, row.end, row.text): SourceLine(row.line, row.start, row.end, row.text)
        for row in (listing.lines if listing else ())
        if row and any(start <= row.start < row.end <= end for start, end in step.spans)
    }
    return tuple(_undisputed([lines[key] for key in sorted(lines)]))


def _undisputed(lines: Sequence[SourceLine]) -> Iterator[SourceLine]:
    """Of two rows that claim the same bytes, nothing here tells which one was verified."""
    reached = 0
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        if line.start >= reached and (following is None or line.end <= following.start):
            yield line
        reached = max(reached, line.end)
