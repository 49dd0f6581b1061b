"""A running tool, as workloads see it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from trufflebench.record.events import Call, Phase
from trufflebench.scoring.replies import Exchange, Parser
from trufflebench.subjects.client import Client
from trufflebench.support.errors import ArmError

HIT_LIMIT = 10
PAGE_BUDGET = 600
SHOW_BUDGET = 900

MOST_PAUSES = 5  # of one task or request
RETRY_SECONDS = 0.25

_LEAST_PAUSE_SECONDS = 1.0

# Makes a command line from the verb, its argument, the corpus and the budget.
Argv = Callable[[str, str, str, int], list[str]]


class Search(NamedTuple):
    task: str
    query: str
    corpus: str


class Subject(ABC):
    def __init__(
        self,
        client: Client,
        argv: Argv,
        parser: Parser,
        roots: Mapping[str, Path],
        call_seconds: float,
    ) -> None:
        """`roots` are the corpora on the host. No call of a task gets more than `call_seconds`."""
        self.client, self.journal, self.parser, self.roots = client, client.journal, parser, roots
        self._argv, self._call_seconds = argv, call_seconds
        self.has_answered = False  # whether any task's search was answered; warm-up's do not count
        self.paused_calls = 0  # of tasks
        self._paused_seconds = 0.0

    @abstractmethod
    def warm_up(self) -> None:
        """Wait until searches are ready."""

    def check_answered(self) -> None:
        """Call it after the last task."""
        detail = "no fallback was graded" if self.has_answered else "not one gave a page"
        self.journal.check("searches", self.has_answered, detail, otherwise=ArmError)

    def note_pause(self, what: str, count: int) -> None:
        """`what` was paused for the `count`th time, and the caller is about to run it again."""
        if count >= MOST_PAUSES:
            raise ArmError(f"the job was paused in each of {count} tries of {what}")
        self.journal.warn(f"the job was paused during {what}, which was run again")

    def phase(self, phase: Phase) -> AbstractContextManager[None]:
        return self.journal.at(phase=phase)

    def call(self, verb: str, argument: str, corpus: str, budget: int, timeout: float) -> Exchange:
        argv, timeout = self._argv(verb, argument, corpus, budget), min(timeout, self._call_seconds)
        return self._received([self.client.run(argv, verb, argument, budget, timeout)], [corpus])[0]

    def show_in_turn(
        self, handles: Sequence[str], corpus: str, budget: int, total_seconds: float
    ) -> list[Exchange]:
        """Shows the first, and as many of the others as fit in one round trip to the sandbox."""
        commands = [self._argv("show", handle, corpus, budget) for handle in handles]
        timeout = min(total_seconds, self._call_seconds)
        ran = self.client.sandbox.run_in_turn(commands, timeout, total_seconds)
        shown = zip(ran, handles, strict=False)
        calls = [self.client.record(it, "show", handle, budget) for it, handle in shown]
        return self._received(calls, [corpus] * len(calls))

    def search_together(
        self, searches: Sequence[Search], budget: int, timeout: float
    ) -> list[Exchange]:
        commands = [self._argv("search", it.query, it.corpus, budget) for it in searches]
        ran = self.client.sandbox.run_together(commands, min(timeout, self._call_seconds))
        calls = []
        for search, execution in zip(searches, ran, strict=True):
            with self.journal.at(task=search.task):
                calls.append(self.client.record(execution, "search", search.query, budget))
        return self._received(calls, [it.corpus for it in searches])

    def _received(self, calls: Sequence[Call], corpora: Sequence[str]) -> list[Exchange]:
        """Takes in the calls of tasks, each with the corpus that it was made in."""
        exchanges = [Exchange(call, self.parser) for call in calls]
        self.has_answered = self.has_answered or any(it.is_answer for it in exchanges)
        self.paused_calls += sum(call.paused_ns > 0 for call in calls)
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
        argv = self._argv("search", query, corpus, PAGE_BUDGET)
        for _ in range(MOST_PAUSES):
            call = self.client.run(argv, "search", query, PAGE_BUDGET, timeout)
            if not call.paused_ns:
                return Exchange(call, self.parser)
            self._paused_seconds += call.paused_ns / 1e9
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
