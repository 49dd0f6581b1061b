"""A subject in a sandbox of the runner's, which is kept ready to be measured."""

import itertools
import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from trufflebench.passes import proof
from trufflebench.record.events import Call, Phase
from trufflebench.scoring.replies import Exchange, Parser
from trufflebench.subjects.adapter import Driver
from trufflebench.subjects.client import Client
from trufflebench.subjects.setup import Setup
from trufflebench.subjects.subject import Subject
from trufflebench.support.errors import ArmError, VoidArmError
from trufflebench.telemetry.sampler import Sampler

# Idle means under a sixth of a core: on the bare host, CPU time comes in ticks of 10 ms.
_IDLE_WINDOW_SECONDS = 0.15
_IDLE_CPU_SECONDS = 0.025


class SandboxedSubject(Subject):
    def __init__(
        self,
        setup: Setup,
        client: Client,
        driver: Driver,
        parser: Parser,
        roots: Mapping[str, Path],
        sampler: Sampler,
    ) -> None:
        super().__init__(client, driver.argv, parser, roots, setup.timeouts.call_seconds)
        self.driver, self.sampler, self._setup = driver, sampler, setup
        # Never a task's query, and never one twice, since a tool may cache each query's work.
        self._throwaway_queries = (f"return value {number}" for number in itertools.count(1))

    def phase(self, phase: Phase | None) -> AbstractContextManager[None]:
        return self.sampler.phase(phase)

    def warm_up(self) -> None:
        """Start the daemons, and wait until every corpus and lane answers and all is quiet."""
        with self.phase("warmup"):
            deadline = time.monotonic() + self._setup.warmup_seconds
            broken = [name for name in self.roots if not self._warm_corpus(name, deadline)]
            detail = f"ready, but for a failed search of {', '.join(broken)}" if broken else "ready"
            self.journal.check("warm-up", True, detail)
            self._wait_until_idle(deadline)

    def _received(self, calls: Iterable[Call]) -> list[Exchange]:
        exchanges = super()._received(calls)
        if any(it.call.ending == "timeout" for it in exchanges):
            # A daemon may serve one request at a time, so one hang could cost every later call.
            self.journal.warn("the subject was restarted after a call timed out")
            with self.phase(None), self.journal.at(series=None, wave=None):
                proof.check_daemons(self.client, self._setup.arm, "before a restart")
                self.client.sandbox.end_all()
                self.warm_up()
        return exchanges

    def _warm_corpus(self, corpus: str, deadline: float) -> bool:
        """False if a lexical arm's search fails. The arm goes on, as other queries may work."""
        searches: list[Exchange] = []

        def obstacle(search: Exchange) -> str | None:
            searches.append(search)
            readiness = search.readiness
            may_pass = self._setup.arm.provider or readiness.is_loading or readiness.ran_out_of_time
            return (
                (readiness.problem or self.driver.model_problem())
                if search.page or may_pass
                else None
            )

        queries = self._throwaway_queries
        problem = self._search_until(deadline, corpus, queries, obstacle, self._call_seconds)
        last = searches[-1]
        if problem:
            causes = "; ".join(dict.fromkeys(filter(None, (problem, self.driver.model_problem()))))
            detail = f"not ready in {self._setup.warmup_seconds:g} s: {causes}"
            # A subject that gives no page has failed. One that falls back is not what it claims.
            self.journal.check(
                "warm-up",
                False,
                detail,
                otherwise=VoidArmError if any(it.page for it in searches) else ArmError,
            )
        if last.page is None:
            self.journal.warn(f"a warm-up {last.readiness.problem}")
        return last.page is not None

    def _wait_until_idle(self, deadline: float) -> None:
        """Daemons rescan their corpus when they start, which would slow the first searches."""
        processes = self.client.sandbox.processes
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
