"""A subject that the caller set up: their binary, paths, caches and environment."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from trufflebench.dropins.control import CONTROL_SECONDS
from trufflebench.dropins.transcript import Transcript
from trufflebench.record.events import Call, Execution, Phase
from trufflebench.record.run import Scope
from trufflebench.sandbox.interface import Sandbox
from trufflebench.subjects.setup import Lanes
from trufflebench.subjects.trufflepig.client import PAGE_BUDGET, Search
from trufflebench.subjects.trufflepig.command_line import scoped_query
from trufflebench.subjects.trufflepig.readiness import page_problem
from trufflebench.subjects.trufflepig.replies import Page, describe_failure, read_reply
from trufflebench.support import progress

_RETRY_SECONDS = 0.25
# The baseline engine says not_indexed, and never indexes by itself.
_FAILS_FOR_NOW = re.compile(r"_warming|_loading|daemon_busy|workspace_unavailable(?!: not_indexed)")
_UNREADY_FOR_NOW = re.compile(r"(state|_status) is (warming|pending|partial)|\(.*(loading|pending)")

# From the verb, its argument, the corpus and the budget.
Argv = Callable[[str, str, str, int], list[str]]


@dataclass(frozen=True)
class CallersSetup:
    argv: Argv
    roots: Mapping[str, Path]
    home: str
    lanes: Lanes
    warmup_seconds: float
    warmup_scope: Scope = "all"


class CallersSubject:
    """It makes no call of its own unless a search shows that something is still loading."""

    def __init__(self, sandbox: Sandbox, setup: CallersSetup, journal: Transcript) -> None:
        self._sandbox, self.setup, self.journal = sandbox, setup, journal
        self.seen_roots = {name: str(root) for name, root in setup.roots.items()}
        self.has_answered = False
        self.will_wait = setup.warmup_seconds > 0  # until one wait has been in vain

    def phase(self, phase: Phase) -> AbstractContextManager[None]:
        return self.journal.at(phase=phase)

    def call(self, verb: str, argument: str, corpus: str, budget: int, timeout: float) -> Call:
        execution = self._sandbox.run(self.setup.argv(verb, argument, corpus, budget), timeout)
        return self._record(execution, verb, argument, budget)

    def show_in_turn(
        self, handles: Sequence[str], corpus: str, budget: int, total_seconds: float
    ) -> list[Call]:
        return [self.call("show", handles[0], corpus, budget, total_seconds)]

    def search_together(self, searches: Sequence[Search], budget: int, timeout: float) -> None:
        commands = [self.setup.argv("search", it.query, it.corpus, budget) for it in searches]
        executions = self._sandbox.run_together(commands, timeout)
        for search, execution in zip(searches, executions, strict=True):
            with self.journal.at(task=search.task):
                self._record(execution, "search", search.query, budget)

    def problem(self, search: Call) -> str | None:
        """Why a search failed, or did not come from every member and lane."""
        _, page = read_reply(search, Page)
        if page is None:
            return describe_failure(search)
        return page_problem(page, search.argument or "", self.setup.lanes)

    def still_loading(self, search: Call) -> str | None:
        """Its problem, if waiting may mend that."""
        problem = self.problem(search) if self.will_wait else None
        # A failure's own words, or a member's name, may well hold "loading" or "pending".
        passing = _UNREADY_FOR_NOW if read_reply(search, Page)[1] else _FAILS_FOR_NOW
        return problem if problem and passing.search(problem) else None

    def warm_up(self) -> None:
        """Daemons end with the command, so each run may have to wait for its own."""
        if not self.will_wait:
            return
        limit = self.setup.warmup_seconds
        deadline = time.monotonic() + limit
        with progress.step("Waiting until searches are ready") as step:
            while problem := self.still_loading(self._throwaway_search()):
                step.detail = problem
                if time.monotonic() >= deadline:
                    self.will_wait = False
                    self.journal.warn(f"not ready in {limit:g} s (--warmup-seconds): {problem}")
                    return
                time.sleep(_RETRY_SECONDS)

    def _throwaway_search(self) -> Call:
        # Never one twice: the caller's cache keeps each query's vector from run to run.
        query = scoped_query(f"return value {time.time_ns()}", self.setup.warmup_scope)
        return self.call("search", query, self.setup.home, PAGE_BUDGET, CONTROL_SECONDS)

    def _record(self, execution: Execution, verb: str, argument: str, budget: int) -> Call:
        call = Call(**dict(execution), operation=verb, argument=argument, budget=budget)
        self.has_answered = self.has_answered or read_reply(call, Page)[1] is not None
        self.journal.event(call)
        return call
