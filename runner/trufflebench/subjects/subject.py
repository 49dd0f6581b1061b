"""A subject that is ready to be measured, and is kept so."""

import itertools
import re
import time
from collections.abc import Sequence

from trufflebench.record.events import Call
from trufflebench.subjects import proof
from trufflebench.subjects.setup import Lanes
from trufflebench.subjects.trufflepig.client import PAGE_BUDGET, Client, Search
from trufflebench.subjects.trufflepig.readiness import page_problem, timed_out_members
from trufflebench.subjects.trufflepig.replies import Page, describe_failure, read_reply
from trufflebench.telemetry.sampler import Sampler

_RETRY_SECONDS = 0.25
_STILL_STARTING = re.compile(rb"warming|timed_out|daemon_busy")
# Idle means under a sixth of a core: on the bare host, CPU time comes in ticks of 10 ms.
_IDLE_WINDOW_SECONDS = 0.15
_IDLE_CPU_SECONDS = 0.025


class Subject:
    def __init__(self, client: Client, sampler: Sampler) -> None:
        self._client, self._sampler = client, sampler
        self.setup, self.journal = client.setup, client.journal
        self.seen_roots, self.phase = client.layout.roots, sampler.phase
        self.has_answered = False  # whether any search, of warm-up or of a task, gave a page
        # Never a task's query, and never one twice: trufflepig caches each query's vector.
        self._throwaway_queries = (f"return value {number}" for number in itertools.count(1))

    def call(self, verb: str, argument: str, corpus: str, budget: int, timeout: float) -> Call:
        timeout = min(timeout, self.setup.timeouts.call_seconds)
        call = self._client.query(verb, argument, corpus, budget, timeout)
        self._recover_from([call])
        return call

    def show_in_turn(
        self, handles: Sequence[str], corpus: str, budget: int, total_seconds: float
    ) -> list[Call]:
        calls = self._client.show_in_turn(handles, corpus, budget, total_seconds)
        self._recover_from(calls)
        return calls

    def search_together(self, searches: Sequence[Search], budget: int, timeout: float) -> None:
        timeout = min(timeout, self.setup.timeouts.call_seconds)
        self._recover_from(self._client.search_together(searches, budget, timeout))

    def _recover_from(self, calls: Sequence[Call]) -> None:
        self.has_answered = self.has_answered or any(read_reply(it, Page)[1] for it in calls)
        if any(call.ending == "timeout" for call in calls):
            # Older daemons serve one request at a time, so one hang would cost every later call.
            self.journal.warn("the subject was restarted after a call timed out")
            with self._sampler.phase(None), self.journal.at(series=None, wave=None):
                proof.check_daemons(self._client, "before a restart")
                self._client.sandbox.end_all()
                self.warm_up()

    def warm_up(self) -> None:
        """Start the daemons, and wait until every member and lane answers and all is quiet."""
        limit = self.setup.warmup_seconds
        with self._sampler.phase("warmup"):
            deadline = time.monotonic() + limit
            broken = [name for name in self.setup.roots if not self._warm_member(name, deadline)]
            detail = f"ready, but for a failed search of {', '.join(broken)}" if broken else "ready"
            self.journal.check("warm-up", True, detail)
            self._wait_until_idle(deadline)

    def _warm_member(self, corpus: str, deadline: float) -> bool:
        """False if a lexical search fails outright. Its tasks then show whether all do."""
        while True:
            query = next(self._throwaway_queries)
            # A daemon may hold its first answer until it has rescanned the corpus.
            timeout = max(self.setup.timeouts.call_seconds, deadline - time.monotonic())
            call = self._client.query("search", query, corpus, PAGE_BUDGET, timeout)
            _, page = read_reply(call, Page)
            if page is None and self.setup.lanes == Lanes() and not _is_starting(call):
                self.journal.warn(f"a warm-up {describe_failure(call)}")
                return False
            self.has_answered = self.has_answered or page is not None
            problem = self._problem(page, query) if page else describe_failure(call)
            if problem is None:
                return True
            if time.monotonic() >= deadline:
                self._give_up(problem)
            time.sleep(_RETRY_SECONDS)

    def _problem(self, page: Page, query: str) -> str | None:
        if late := timed_out_members(page):
            return f"{late[0]}: state is timed_out"
        lanes = self.setup.lanes
        return page_problem(page, query, lanes) or proof.find_worker_problem(self._client, lanes)

    def _give_up(self, problem: str) -> None:
        cause = proof.find_worker_problem(self._client, self.setup.lanes)
        detail = f"{problem}; {cause}" if cause and cause != problem else problem
        limit = self.setup.warmup_seconds
        self.journal.check("warm-up", False, f"not ready in {limit:g} s: {detail}")

    def _wait_until_idle(self, deadline: float) -> None:
        """Daemons rescan their corpus when they start, which would slow the first searches."""
        processes = self._client.sandbox.processes
        before = processes.cpu_seconds() if processes else None
        while processes and before is not None:
            time.sleep(_IDLE_WINDOW_SECONDS)
            after = processes.cpu_seconds()
            if after is not None and after - before < _IDLE_CPU_SECONDS:
                return
            if time.monotonic() >= deadline:
                break
            before = after
        self.journal.warn("warm-up never saw the subject idle, so its first searches may read slow")


def _is_starting(call: Call) -> bool:
    return call.ending == "timeout" or bool(_STILL_STARTING.search(call.stdout + call.stderr))
