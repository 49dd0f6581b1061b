"""What a rehearsal saw of one assumption."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from trufflebench.execution.host_health import Finding
from trufflebench.record.events import Call, Execution
from trufflebench.scoring.replies import Page

_HITS_SHOWN = 3
_REPLY_BYTES = 2000
_REPLY_LINES = 24


@dataclass(frozen=True)
class Observation(Finding):
    arm: str = ""
    hits: Sequence[str] = ()  # as they were parsed
    reply: Sequence[str] = ()  # the lines of a call that went wrong

    def details(self) -> list[str]:
        more = len(self.hits) - _HITS_SHOWN
        hits = [*self.hits[:_HITS_SHOWN], *([f"and {more} more"] if more > 0 else [])]
        return [*([f"hits: {', '.join(hits)}"] if hits else []), *self.reply]


def parsed_hits(page: Page | None) -> list[str]:
    return [
        (hit.location.spelt if hit.location else "(no file of a corpus)")
        + (f":{hit.lines[0]}-{hit.lines[1]}" if hit.lines else "")
        for hit in (page.hits if page else ())
    ]


def raw_reply(call: Call) -> list[str]:
    return [line for it in (call, call.witness) if it for line in _transcript(it)]


def _transcript(ran: Execution) -> list[str]:
    lines = [f"$ {shlex.join(ran.argv)}"]
    for name, output in (("stdout", ran.stdout), ("stderr", ran.stderr)):
        kept = output[:_REPLY_BYTES].splitlines(keepends=True)[:_REPLY_LINES]
        lines += [f"{name}: {it.decode(errors='backslashreplace').rstrip()}" for it in kept]
        if left := len(output) - sum(map(len, kept)):
            lines.append(f"{name}: ... and {left:,} more bytes")
    return [*lines, f"exit: {ran.ending if ran.return_code is None else ran.return_code}"]
