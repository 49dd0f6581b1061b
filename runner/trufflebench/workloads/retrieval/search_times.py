"""The times of retrieval's searches, with their retries and pauses accounted for."""

from trufflebench.scoring.replies import (
    Exchange,
)
from trufflebench.scoring.usage import Latency


class SearchTimes:
    """Search times over all rounds, counted so that no failure makes an arm look faster."""

    def __init__(self) -> None:
        self._seconds: list[float] = []
        self._gave_up: list[bool] = []
        self._slowest_earlier_try = 0.0
        self._is_time_lost = False
        self._errors = self._unready = 0

    def add_unready(self, search: Exchange) -> None:
        self._unready += 1
        self._slowest_earlier_try = max(self._slowest_earlier_try, search.call.seconds)

    def add_paused(self, search: Exchange) -> None:
        """The search of a paused attempt. If the pause fell in it, its task has no true time."""
        if search.call.paused_ns:
            self._is_time_lost = True
        else:
            self._slowest_earlier_try = max(self._slowest_earlier_try, search.call.seconds)

    def add(self, search: Exchange) -> None:
        """A retry may find its vector cached, so a task takes the time of its slowest try."""
        self._errors += search.page is None
        # A crash is quick and is no answer. Leaving out a slow failure would flatter the arm.
        if search.readiness.ran_out_of_time or (search.page and not self._is_time_lost):
            self._seconds.append(max(self._slowest_earlier_try, search.call.seconds))
            self._gave_up.append(search.gave_up)
        self._slowest_earlier_try, self._is_time_lost = 0.0, False

    def summarize(self) -> Latency:
        counts = {"errors": self._errors, "nonready_responses": self._unready}
        return Latency.of(self._seconds, self._gave_up, **counts)
