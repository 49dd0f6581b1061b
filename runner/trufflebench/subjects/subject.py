"""A running tool, as workloads see it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from trufflebench.record.events import Call, Phase
from trufflebench.scoring.replies import Exchange, Parser
from trufflebench.subjects.client import Caller, Client, Request
from trufflebench.support.errors import ArmError

HIT_LIMIT = 10
PAGE_BUDGET = 600
SHOW_BUDGET = 900

NO_ANSWER = "not one gave a page"
MOST_PAUSES = 5  # of one task or request
RETRY_SECONDS = 0.25

_LEAST_PAUSE_SECONDS = 1.0


class Search(NamedTuple):
    task: str
    query: str
    corpus: str


class Subject(ABC):
    def __init__(
        self,
        client: Client,
        caller: Caller,
        parser: Parser,
        roots: Mapping[str, Path],
        call_seconds: float,
        page_budget: int = PAGE_BUDGET,
    ) -> None:
        """`roots` are the corpora on the host. No call of a task gets more than `call_seconds`."""
        self.client, self.journal, self.parser, self.roots = client, client.journal, parser, roots
        self._caller, self._call_seconds, self.page_budget = caller, call_seconds, page_budget
        self.has_answered = False  # whether any task's search was answered; warm-up's do not count
        self.paused_calls = 0  # of tasks
        self._paused_seconds = 0.0

    @abstractmethod
    def warm_up(self) -> None:
        """Wait until searches are ready."""

    def check_answered(self) -> None:
        """Call it after the last task."""
        detail = "no fallback was graded" if self.has_answered else NO_ANSWER
        self.journal.check("searches", self.has_answered, detail, otherwise=ArmError)

    def note_pause(self, what: str, count: int) -> None:
        """`what` was paused for the `count`th time, and the caller is about to run it again."""
        if count >= MOST_PAUSES:
            raise ArmError(f"the job was paused in each of {count} tries of {what}")
        self.journal.warn(f"the job was paused during {what}, which was run again")

    def phase(self, phase: Phase) -> AbstractContextManager[None]:
        return self.journal.at(phase=phase)

    def call(self, verb: str, argument: str, corpus: str, budget: int, timeout: float) -> Exchange:
        request = Request(verb, argument, corpus, budget)
        return self._received([self._ask(request, min(timeout, self._call_seconds))], [corpus])[0]

    def show_in_turn(
        self, handles: Sequence[str], corpus: str, budget: int, total_seconds: float
    ) -> list[Exchange]:
        """Shows the first, and as many of the others as fit in one round trip to the sandbox."""
        requests = [Request("show", handle, corpus, budget) for handle in handles]
        calls = self._caller(requests, min(total_seconds, self._call_seconds), total_seconds)
        return self._received(list(map(self._recorded, calls)), [corpus] * len(calls))

    def search_together(
        self, searches: Sequence[Search], budget: int, timeout: float
    ) -> list[Exchange]:
        requests = [Request("search", it.query, it.corpus, budget) for it in searches]
        calls, exchanges = self._caller(requests, min(timeout, self._call_seconds)), []
        for search, call in zip(searches, calls, strict=True):
            with self.journal.at(task=search.task):
                exchanges.append(self._recorded(call))
        return self._received(exchanges, [it.corpus for it in searches])

    def _ask(self, request: Request, timeout: float) -> Exchange:
        return self._recorded(self._caller([request], timeout)[0])

    def _recorded(self, call: Call) -> Exchange:
        return Exchange(self.client.keep(call), self.parser)

    def _received(self, exchanges: list[Exchange], corpora: Sequence[str]) -> list[Exchange]:
        """Takes in the calls of tasks, each with the corpus that it was made in."""
        self.has_answered = self.has_answered or any(it.is_answer for it in exchanges)
        self.paused_calls += sum(it.call.paused_ns > 0 for it in exchanges)
        return exchanges

    def _now(self) -> float:
        """The clock for deadlines of waiting. It leaves out the pauses that fell in a wait."""
        return time.monotonic() - self._paused_seconds

    def _sleep(self, seconds: float) -> None:
        started = time.monotonic()
        time.sleep(seconds)
        if (late := time.monotonic() - started - seconds) > _LEAST_PAUSE_SECONDS:
            self._paused_seconds += late

    def _own_search(self, query: str, corpus: str, timeout: float) -> Exchange:
        """A search that belongs to no task. It is made again if a pause may have spoilt it."""
        for _ in range(MOST_PAUSES):
            search = self._ask(Request("search", query, corpus, self.page_budget), timeout)
            if not search.call.paused_ns:
                return search
            self._paused_seconds += search.call.paused_ns / 1e9
        raise ArmError(f"the job was paused in each of {MOST_PAUSES} tries of a search")

    def _search_until(
        self,
        deadline: float,
        corpus: str,
        queries: Iterable[str],
        obstacle: Callable[[Exchange], str | None],
        least_seconds: float,
    ) -> str | None:
        """Searches until `obstacle` gives None. At the deadline, returns what it last gave."""
        problem = None
        for query in queries:
            # A daemon may hold its first answer until it has rescanned the corpus.
            search = self._own_search(query, corpus, max(least_seconds, deadline - self._now()))
            if (problem := obstacle(search)) is None or self._now() >= deadline:
                break
            self._sleep(RETRY_SECONDS)
        return problem
