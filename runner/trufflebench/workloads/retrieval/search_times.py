"""Search times over all rounds, counted so that no failure makes an arm look faster."""

from trufflebench.scoring.replies import Exchange
from trufflebench.scoring.times import Latency, percentiles


class SearchTimes:
    def __init__(self) -> None:
        self._seconds: list[float] = []
        self._slowest_unready = 0.0
        self._errors = self._unready = 0

    def add_unready(self, search: Exchange) -> None:
        self._unready += 1
        self._slowest_unready = max(self._slowest_unready, search.call.seconds)

    def add(self, search: Exchange, attempt: int) -> None:
        """A retry may find its vector cached, so a task takes the time of its slowest try."""
        earlier, self._slowest_unready = self._slowest_unready if attempt > 1 else 0.0, 0.0
        self._errors += search.page is None
        # A crash is quick and is no answer. Leaving out a slow failure would flatter the arm.
        if search.page or search.readiness.ran_out_of_time:
            self._seconds.append(max(earlier, search.call.seconds))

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
