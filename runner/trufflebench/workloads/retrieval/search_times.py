"""Search times over all rounds, counted so that no failure makes an arm look faster."""

import math
import re
from collections.abc import Sequence

from trufflebench.record.events import Call
from trufflebench.record.summary import Latency
from trufflebench.subjects.trufflepig.readiness import timed_out_members
from trufflebench.subjects.trufflepig.replies import Page, read_reply

_OWN_LIMIT_SECONDS = 20  # trufflepig's, which is shorter than the runner's
_SAYS_TIMED_OUT = re.compile(rb"\btimed_out\b")


def ran_out_of_time(search: Call) -> bool:
    """Such a search is slow, so leaving it out of the times would flatter its arm."""
    if search.ending == "timeout" or search.seconds >= _OWN_LIMIT_SECONDS:
        return True
    if page := read_reply(search, Page)[1]:
        return bool(timed_out_members(page))
    said = search.stdout + b"\n" + search.stderr
    return search.return_code == 2 and _SAYS_TIMED_OUT.search(said) is not None


def percentiles(seconds: Sequence[float]) -> tuple[float, float]:
    """Upstream's p50 and p95: elements of the sorted times, with no interpolation."""
    ordered, count = sorted(seconds), len(seconds)
    return ordered[count // 2], ordered[math.ceil(count * 95 / 100) - 1]


class SearchTimes:
    def __init__(self) -> None:
        self._seconds: list[float] = []
        self._slowest_unready = 0.0
        self._errors = self._unready = 0

    def add_unready(self, search: Call) -> None:
        self._unready += 1
        self._slowest_unready = max(self._slowest_unready, search.seconds)

    def add(self, search: Call, attempt: int) -> None:
        """A retry may find its vector cached, so a task takes the time of its slowest try."""
        earlier, self._slowest_unready = self._slowest_unready if attempt > 1 else 0.0, 0.0
        status, _ = read_reply(search, Page)
        self._errors += status != "ok"
        if status == "ok" or ran_out_of_time(search):  # a crash is quick, and is no answer
            self._seconds.append(max(earlier, search.seconds))

    def summarize(self) -> Latency:
        p50, p95 = percentiles(self._seconds) if self._seconds else (None, None)
        return Latency(
            requests=len(self._seconds),
            p50_seconds=p50,
            p95_seconds=p95,
            maximum_seconds=max(self._seconds, default=None),
            errors=self._errors,
            nonready_responses=self._unready,
        )
