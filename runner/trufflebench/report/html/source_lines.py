"""The lines that the grader verified, picked out of the `show` replies that delivered them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from trufflebench.record.events import AttemptEnd, Call
from trufflebench.record.journal import Line
from trufflebench.scoring.evidence import EvidenceStep
from trufflebench.scoring.replies import Excerpt, Parser, SourceLine

Attempt = tuple[str, str]  # a workload and a task


Listing = tuple[SourceLine, ...]  # the verified lines of one step


def read_excerpts(
    events: Iterable[Line], steps: Mapping[Attempt, Sequence[EvidenceStep]], parse: Parser
) -> Iterator[tuple[Attempt, list[Listing]]]:
    """One excerpt for each step, from the attempt that was graded."""
    held: dict[Listing, Listing] = {}  # so that equal listings share their memory
    for attempt, calls in _graded_attempts(events):
        if attempt in steps:
            excerpts = (_excerpt(step, calls, parse) for step in steps[attempt])
            yield attempt, [held.setdefault(excerpt, excerpt) for excerpt in excerpts]


def _graded_attempts(events: Iterable[Line]) -> Iterator[tuple[Attempt, list[Line]]]:
    """Their calls stay unparsed, since few of them gave evidence."""
    calls: list[Line] = []
    for line in events:
        kind, phase = line.kind()
        if kind == "call" and phase == "measure":
            calls.append(line)
        elif kind == "pass_start":
            calls = []
        elif kind == "attempt_end":
            stamp, end = line.event(AttemptEnd)
            if (stamp.round or 1) > 1:
                return  # quality comes from round 1
            if stamp.workload and stamp.task and not end.unready:
                yield (stamp.workload, stamp.task), calls
            calls = []


def _excerpt(step: EvidenceStep, calls: Sequence[Line], parse: Parser) -> Listing:
    if not 0 < step.call <= len(calls):
        return ()
    _, call = calls[step.call - 1].event(Call)
    shown = parse(call)
    lines = {
        line[:3]: line
        for line in (shown.lines if isinstance(shown, Excerpt) else ())
        if any(start <= line.start < line.end <= end for start, end in step.spans)
    }
    return tuple(_undisputed([lines[key] for key in sorted(lines)]))


def _undisputed(lines: Sequence[SourceLine]) -> Iterator[SourceLine]:
    """Leaves out lines that overlap, since the reply does not tell which of them was verified."""
    reached = 0
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        if line.start >= reached and (following is None or line.end <= following.start):
            yield line
        reached = max(reached, line.end)
