"""A subject that the caller set up, with their binary, paths, caches and environment."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from trufflebench.dropins.control import CONTROL_SECONDS
from trufflebench.record.run import Scope
from trufflebench.scoring.replies import Exchange, Parser
from trufflebench.subjects.client import Client
from trufflebench.subjects.subject import Argv, Subject
from trufflebench.subjects.trufflepig.command_line import scoped_query
from trufflebench.support import progress


@dataclass(frozen=True)
class WarmUp:
    home: str
    seconds: float
    scope: Scope = "all"


class CallersSubject(Subject):
    """It makes no call of its own unless a search shows that something is still loading."""

    def __init__(
        self, client: Client, argv: Argv, parser: Parser, roots: Mapping[str, Path], warm_up: WarmUp
    ) -> None:
        super().__init__(client, argv, parser, roots, math.inf)
        self._warm_up = warm_up
        self.will_wait = warm_up.seconds > 0  # until one wait has been in vain

    def still_loading(self, search: Exchange) -> str | None:
        """Its problem, if waiting may mend that."""
        return search.readiness.problem if self.will_wait and search.readiness.is_loading else None

    def warm_up(self) -> None:
        """Daemons end with the command, so each run may have to wait for its own."""
        if not self.will_wait:
            return
        limit, home = self._warm_up.seconds, self._warm_up.home
        with progress.step("Waiting until searches are ready"):
            deadline, queries = time.monotonic() + limit, self._throwaway_queries()
            if problem := self._search_until(
                deadline, home, queries, self.still_loading, CONTROL_SECONDS
            ):
                self.will_wait = False
                self.journal.warn(f"not ready in {limit:g} s (--warmup-seconds): {problem}")

    def _throwaway_queries(self) -> Iterator[str]:
        # Never one twice: the caller's cache keeps each query's vector from run to run.
        while True:
            yield scoped_query(f"return value {time.time_ns()}", self._warm_up.scope)
