"""A subject that is ready to be measured, and is kept so."""

import itertools
import time

from trufflebench.formats.events import Call
from trufflebench.formats.replies import Page, describe_failure, read_reply
from trufflebench.subject import proof
from trufflebench.subject.client import PAGE_BUDGET, Client
from trufflebench.subject.readiness import page_problem
from trufflebench.subject.setup import Lanes
from trufflebench.telemetry.sampler import Sampler

_RETRY_SECONDS = 0.25
# Idle means under a fifth of a core: on the bare host, CPU time comes in ticks of 10 ms.
_IDLE_WINDOW_SECONDS = 0.15
_IDLE_CPU_SECONDS = 0.025


class Subject:
    def __init__(self, client: Client, sampler: Sampler) -> None:
        self._client, self._sampler = client, sampler
        self.setup, self.journal = client.setup, client.journal
        # Never a task's query, and never one twice: trufflepig caches each query's vector.
        self._throwaway_queries = (f"return value {number}" for number in itertools.count(1))

    def call(self, verb: str, argument: str, corpus: str, budget: int, timeout: float) -> Call:
        call = self._client.query(verb, argument, corpus, budget, timeout)
        if call.ending == "timeout":
            # Older daemons serve one request at a time, so one hang would cost every later call.
            self.journal.warn("the subject was restarted after a call timed out")
            with self._sampler.phase(None):
                proof.check_daemons(self._client, "before a restart")
                self._client.sandbox.end_all()
                self.warm_up()
        return call

    def warm_up(self) -> None:
        """Start the daemons, and wait until every member and lane answers and all is quiet."""
        limit = self.setup.warmup_seconds
        with self._sampler.phase("warmup"):
            deadline = time.monotonic() + limit
            problem = self._wait_until_ready(deadline)
            detail = f"not ready in {limit:g} s: {problem}" if problem else "ready"
            self.journal.check("warm-up", problem is None, detail)
            if not self._wait_until_idle(deadline):
                self.journal.warn(f"the subject was still busy after {limit:g} s of warm-up")

    def _wait_until_ready(self, deadline: float) -> str | None:
        for corpus in self.setup.roots:
            while problem := self._try_member(corpus):
                if time.monotonic() >= deadline:
                    cause = proof.find_worker_problem(self._client, self.setup.lanes)
                    return f"{problem}; {cause}" if cause and cause != problem else problem
                time.sleep(_RETRY_SECONDS)
        return None

    def _try_member(self, corpus: str) -> str | None:
        query = next(self._throwaway_queries)
        timeout = self.setup.timeouts.call_seconds
        call = self._client.query("search", query, corpus, PAGE_BUDGET, timeout)
        _, page = read_reply(call, Page)
        if page is not None:
            problem = page_problem(page, query, self.setup.lanes)
            return problem or proof.find_worker_problem(self._client, self.setup.lanes)
        if self.setup.lanes != Lanes() or b"warming" in call.stdout + call.stderr:
            return describe_failure(call)
        # A lexical arm has no lane to prove. If its searches fail, they score as misses.
        self.journal.warn(f"a warm-up {describe_failure(call)}")
        if call.ending == "timeout":
            self._client.sandbox.end_all()
        return None

    def _wait_until_idle(self, deadline: float) -> bool:
        """Daemons rescan their corpus when they start, which would slow the first searches."""
        processes = self._client.sandbox.processes
        before = processes.cpu_seconds() if processes else None
        while processes and before is not None:
            time.sleep(_IDLE_WINDOW_SECONDS)
            after = processes.cpu_seconds()
            if after is None or after - before < _IDLE_CPU_SECONDS:
                break
            if time.monotonic() >= deadline:
                return False
            before = after
        return True
