"""A subject in a sandbox of the runner's, which is kept ready to be measured."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from trufflebench.passes import proof
from trufflebench.record.events import Call, Phase
from trufflebench.scoring.replies import Exchange, Failure, Parser
from trufflebench.subjects.adapter import Driver
from trufflebench.subjects.client import Client, Request
from trufflebench.subjects.setup import Setup
from trufflebench.subjects.subject import PAGE_BUDGET, RETRY_SECONDS, SHOW_BUDGET, Subject
from trufflebench.support.errors import ArmError, VoidArmError
from trufflebench.telemetry.sampler import Sampler

# Idle means under a sixth of a core: on the bare host, CPU time comes in ticks of 10 ms.
_IDLE_WINDOW_SECONDS = 0.15
_IDLE_CPU_SECONDS = 0.025
# A subject that fails only now and then must not be taken for one that has stopped.
_TRIES_TO_ANSWER = 3


class SandboxedSubject(Subject):
    def __init__(
        self,
        setup: Setup,
        client: Client,
        driver: Driver,
        parser: Parser,
        roots: Mapping[str, Path],
        sampler: Sampler,
        must_answer: bool = True,
    ) -> None:
        seconds, budget = setup.timeouts.call_seconds, setup.arm.search.budget or PAGE_BUDGET
        super().__init__(client, driver.make_calls, parser, roots, seconds, budget)
        self.driver, self.sampler, self._setup = driver, sampler, setup
        self._must_answer = must_answer
        # Never a task's query, and never one twice, since a tool may cache each query's work.
        self._throwaway_queries = (f"return value {number}" for number in itertools.count(1))
        self._warm_corpora: set[str] = set()  # those that have answered a throwaway query
        # By corpus, the tasks' queries whose last search was answered, with the newest last.
        self._answered: dict[str, dict[str, None]] = {name: {} for name in roots}
        self._unchecked_failures: dict[str, Exchange] = {}  # by corpus
        self._failed_shows: set[str] = set()  # their corpora
        self._shown_for: dict[str, str] = {}  # by corpus, the last query that had a hit shown

    def phase(self, phase: Phase | None) -> AbstractContextManager[None]:
        return self.sampler.phase(phase)

    def warm_up(self) -> None:
        """Start the daemons, and wait until every corpus and lane answers and all is quiet."""
        with self.phase("warmup"):
            deadline = self._now() + self._setup.warmup_seconds
            broken = [name for name in self.roots if not self._warm_corpus(name, deadline)]
            detail = f"ready, but for a failed search of {', '.join(broken)}" if broken else "ready"
            self.journal.check("warm-up", True, detail)
            self._wait_until_idle(deadline)

    def check_answered(self) -> None:
        self._check_after_failures()
        if self.has_answered or self._must_answer:
            super().check_answered()
        for corpus in sorted(self._failed_shows):
            self._check_shows(corpus)
        for corpus, failure in self._unchecked_failures.items():
            if corpus not in self._warm_corpora and not self._answered[corpus]:
                detail = f"not one of {corpus} gave a page: {failure.readiness.problem}"
                self.journal.check("searches", False, detail, otherwise=ArmError)

    def _recorded(self, call: Call) -> Exchange:
        exchange = super()._recorded(call)
        self.driver.check_reply(exchange)
        return exchange

    def _received(self, exchanges: list[Exchange], corpora: Sequence[str]) -> list[Exchange]:
        super()._received(exchanges, corpora)
        has_failed_search = False
        for it, corpus in zip(exchanges, corpora, strict=True):
            is_search, query = it.call.operation == "search", it.call.argument or ""
            if is_search:
                self._answered[corpus].pop(query, None)
            if is_search and _answers_for(corpus, it):
                self._answered[corpus][query] = None
            elif is_search or isinstance(it.reply, Failure):
                self._unchecked_failures[corpus] = it
                has_failed_search |= is_search
            if it.call.operation == "show":
                if isinstance(it.reply, Failure):
                    self._failed_shows.add(corpus)
                elif self._answered[corpus]:
                    self._shown_for[corpus] = next(reversed(self._answered[corpus]))
        if any(it.call.ending == "timeout" for it in exchanges):
            # A daemon may serve one request at a time, so one hang could cost every later call.
            self.journal.warn("the subject was restarted after a call timed out")
            with self._outside_every_figure():
                proof.check_daemons(self.client, self._setup.arm, "before a restart")
                self.client.sandbox.end_all()
                self.warm_up()
        # Another verb's failure waits for the end: a search now could expire the task's handles.
        if has_failed_search:
            self._check_after_failures()
        return exchanges

    @contextmanager
    def _outside_every_figure(self) -> Iterator[None]:
        with self.phase(None), self.journal.at(task=None, attempt=None, series=None, wave=None):
            yield

    def _check_after_failures(self) -> None:
        """A failure is a miss only if the subject still answers what it answered before.

        It is asked a new query, which no cache can answer, and the last real one that it answered.
        """
        for corpus, failure in list(self._unchecked_failures.items()):
            asked: list[Iterator[str]] = []
            if corpus in self._warm_corpora:
                asked.append(self._throwaway_queries)
            if answered := self._answered[corpus]:
                asked.append(itertools.repeat(next(reversed(answered))))
            if not asked:  # nothing is known to work there, so only its later tasks can tell
                continue
            del self._unchecked_failures[corpus]
            with self._outside_every_figure():
                problem = next(filter(None, (self._silence(corpus, it) for it in asked)), None)
                after = f"after a failed {failure.call.operation} in {corpus}"
                detail = (
                    f"the subject stopped answering {after}: {problem}"
                    if problem
                    else f"the subject still answered {after}"
                )
                self.journal.check("liveness", not problem, detail, otherwise=ArmError)

    def _check_shows(self, corpus: str) -> None:
        """A failed show is a miss only if the subject can still show some hit."""
        query = self._shown_for.get(corpus) or next(reversed(self._answered[corpus]), None)
        if query is None:
            return
        # A snapshot may have a single task, whose few hits all happen to be too long to show.
        queries = [query] if corpus in self._shown_for else [query, next(self._throwaway_queries)]
        pages = (self._own_search(it, corpus, self._call_seconds).page for it in queries)
        problem = None
        with self._outside_every_figure():
            for handle in filter(None, (hit.handle for page in pages if page for hit in page.hits)):
                request = Request("show", handle, corpus, SHOW_BUDGET)
                reply = self._ask(request, self._call_seconds).reply
                if (problem := reply.cause if isinstance(reply, Failure) else None) is None:
                    break
            if problem:
                detail = f"the subject stopped showing source in {corpus}: {problem}"
                self.journal.check("liveness", False, detail, otherwise=ArmError)

    def _silence(self, corpus: str, queries: Iterator[str]) -> str | None:
        """Why no search was answered, or None if one was. A daemon that is restarting gets time."""
        deadline = self._now() + self._setup.warmup_seconds
        for tries in itertools.count(1):
            search = self._own_search(next(queries), corpus, self._call_seconds)
            if _answers_for(corpus, search):
                return None
            is_starting = search.readiness.is_loading and self._now() < deadline
            if tries >= _TRIES_TO_ANSWER and not is_starting:
                break
            self._sleep(RETRY_SECONDS)
        return search.readiness.problem or "it gave no page"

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
            of_models = self.driver.model_problem()
            causes = "; ".join(dict.fromkeys(filter(None, (problem, of_models))))
            detail = f"not ready in {self._setup.warmup_seconds:g} s: {causes}"
            # A subject that gives no page has failed. One that falls back is not what it claims.
            if last.is_answer and last.readiness.problem and not of_models:
                self.journal.void_for_last_search("warm-up", detail)
            else:
                ending = VoidArmError if any(it.is_answer for it in searches) else ArmError
                self.journal.check("warm-up", False, detail, otherwise=ending)
        if last.page is None:
            self.journal.warn(f"a warm-up {last.readiness.problem}")
        else:
            self._warm_corpora.add(corpus)
        return last.page is not None

    def _wait_until_idle(self, deadline: float) -> None:
        """Daemons rescan their corpus when they start, which would slow the first searches."""
        processes = self.client.sandbox.processes
        with suppress(OSError):
            if processes and not processes.pids():  # it has no daemon
                return
        before = processes.cpu_seconds() if processes else None
        while processes and before is not None:
            self._sleep(_IDLE_WINDOW_SECONDS)
            after = processes.cpu_seconds()
            if after is not None and after - before < _IDLE_CPU_SECONDS:
                return
            if self._now() >= deadline:
                break
            before = after
        self.journal.warn("warm-up never saw the subject idle, so its first searches may read slow")


def _answers_for(corpus: str, search: Exchange) -> bool:
    """Hits from other corpora do not show that this one can still be searched."""
    return search.is_answer and corpus not in search.readiness.timed_out_corpora
