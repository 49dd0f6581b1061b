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

HIT_LIMIT = 10
PAGE_BUDGET = 600
SHOW_BUDGET = 900

_RETRY_SECONDS = 0.25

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
        self.has_answered = False  # whether any search, of warm-up or of a task, gave a page

    @abstractmethod
    def warm_up(self) -> None:
        """Wait until searches are ready."""

    def phase(self, phase: Phase) -> AbstractContextManager[None]:
        return self.journal.at(phase=phase)

    def call(self, verb: str, argument: str, corpus: str, budget: int, timeout: float) -> Exchange:
        argv, timeout = self._argv(verb, argument, corpus, budget), min(timeout, self._call_seconds)
        return self._received([self.client.run(argv, verb, argument, budget, timeout)])[0]

    def show_in_turn(
        self, handles: Sequence[str], corpus: str, budget: int, total_seconds: float
    ) -> list[Exchange]:
        """Shows the first, and as many of the others as fit in one round trip to the sandbox."""
        commands = [self._argv("show", handle, corpus, budget) for handle in handles]
        timeout = min(total_seconds, self._call_seconds)
        ran = self.client.sandbox.run_in_turn(commands, timeout, total_seconds)
        shown = zip(ran, handles, strict=False)
        return self._received(
            self.client.record(it, "show", handle, budget) for it, handle in shown
        )

    def search_together(
        self, searches: Sequence[Search], budget: int, timeout: float
    ) -> list[Exchange]:
        commands = [self._argv("search", it.query, it.corpus, budget) for it in searches]
        ran = self.client.sandbox.run_together(commands, min(timeout, self._call_seconds))
        calls = []
        for search, execution in zip(searches, ran, strict=True):
            with self.journal.at(task=search.task):
                calls.append(self.client.record(execution, "search", search.query, budget))
        return self._received(calls)

    def _received(self, calls: Iterable[Call]) -> list[Exchange]:
        exchanges = [Exchange(call, self.parser) for call in calls]
        self.has_answered = self.has_answered or any(it.page for it in exchanges)
        return exchanges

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
            timeout = max(least_seconds, deadline - time.monotonic())
            argv = self._argv("search", query, corpus, PAGE_BUDGET)
            search = Exchange(
                self.client.run(argv, "search", query, PAGE_BUDGET, timeout), self.parser
            )
            self.has_answered = self.has_answered or search.page is not None
            if (problem := obstacle(search)) is None or time.monotonic() >= deadline:
                break
            time.sleep(_RETRY_SECONDS)
        return problem
