"""A subject that the caller set up, with their binary, paths, caches and environment."""

import math
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from trufflebench.dropins.inputs import throwaway_cache
from trufflebench.record.events import AttemptEnd, Call, Event
from trufflebench.record.journal import Recorder
from trufflebench.record.run import Scope
from trufflebench.sandbox.local import local_sandbox
from trufflebench.scoring.replies import Exchange, Parser
from trufflebench.subjects.client import Argv, Client, by_command_line, describe_failure
from trufflebench.subjects.subject import Subject
from trufflebench.subjects.trufflepig.command_line import scoped_query, words
from trufflebench.subjects.trufflepig.control import CONTROL_BUDGET
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.subjects.trufflepig.replies import IndexStatus, RawReply, read_reply
from trufflebench.support import progress
from trufflebench.support.errors import ArmError
from trufflebench.tasks.version_1 import SINGLE_ROOT

CONTROL_SECONDS = 60

_ROOT_INDEX_SECONDS = 120


class Attempt(NamedTuple):
    calls: list[Call]
    end: AttemptEnd


class CallLog(Recorder):
    """A journal in memory. A failed check only warns, so that other tasks keep their records."""

    def __init__(self) -> None:
        super().__init__("")
        self.attempts: dict[str, list[Attempt]] = defaultdict(list)  # by task
        self.index_calls: list[Call] = []  # they count in no total
        self.warnings: list[str] = []
        self._calls: list[Call] = []

    def event(self, event: Event) -> None:
        if isinstance(event, Call) and self.stamp.attempt:
            self._calls.append(event)
        elif isinstance(event, Call) and event.operation == "index":
            self.index_calls.append(event)
        elif isinstance(event, AttemptEnd) and self.stamp.task:
            if not event.paused:
                self.attempts[self.stamp.task].append(Attempt(self._calls, event))
            self._calls = []

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            progress.log.warning("%s", message)
            self.warnings.append(message)

    def check(
        self, name: str, passed: bool, detail: str, *, otherwise: type[ArmError] = ArmError
    ) -> None:
        if not passed:
            self.warn(f"{name}: {detail}")


class CallersSubject(Subject):
    """It makes no call of its own unless a search shows that something is still loading."""

    _warm_up_scope: Scope = "all"

    def __init__(
        self,
        client: Client,
        argv: Argv,
        parser: Parser,
        roots: Mapping[str, Path],
        home: str,
        warmup_seconds: float,
    ) -> None:
        super().__init__(client, by_command_line(client, argv), parser, roots, math.inf)
        self.home, self._warmup_seconds = home, warmup_seconds
        self.will_wait = warmup_seconds > 0  # until one wait has timed out

    def still_loading(self, search: Exchange) -> str | None:
        """Why the search was not ready, if waiting may help."""
        return search.readiness.problem if self.will_wait and search.readiness.is_loading else None

    def warm_up(self) -> None:
        """Daemons end with the command, so each run may have to wait for its own."""
        if not self.will_wait:
            return
        limit = self._warmup_seconds
        with progress.step("Waiting until searches are ready") as step:

            def obstacle(search: Exchange) -> str | None:
                step.detail = self.still_loading(search) or ""
                return step.detail or None

            deadline, queries = self._now() + limit, self._throwaway_queries()
            problem = self._search_until(deadline, self.home, queries, obstacle, CONTROL_SECONDS)
        if problem:
            self.will_wait = False
            self.journal.warn(f"not ready in {limit:g} s (--warmup-seconds): {problem}")

    def _throwaway_queries(self) -> Iterator[str]:
        # Each is new, since the caller's cache keeps the vector of every earlier query.
        while True:
            yield scoped_query(f"return value {time.time_ns()}", self._warm_up_scope)


@contextmanager
def single_root_subject(
    binary: str, root: Path, log: CallLog, flags: Sequence[str], task_flags: Sequence[str] = ()
) -> Iterator[CallersSubject]:
    """The binary with no daemon, once it has indexed the root into a throwaway cache."""
    with throwaway_cache() as cache, local_sandbox(os.environ, None) as sandbox:
        prefix = [binary, "--root", str(root), "--cache", cache, *flags, "--no-daemon"]

        def argv(verb: str, argument: str, _corpus: str, budget: int) -> list[str]:
            return [*prefix, "--json", "--budget", str(budget), *task_flags, *words(verb, argument)]

        client, roomy = Client(sandbox, log), [*prefix, "--budget", str(CONTROL_BUDGET), "index"]
        if problem := try_to_index(client, [*prefix, "index"], roomy, _ROOT_INDEX_SECONDS):
            raise ArmError(f"{binary}: {problem}. No task was run.")
        parser = ReplyParser({SINGLE_ROOT: str(root)}, must_name_root=True, in_workspace=False)
        yield CallersSubject(client, argv, parser, {SINGLE_ROOT: root}, SINGLE_ROOT, 0)


def try_to_index(client: Client, usual: list[str], roomy: list[str], timeout: float) -> str | None:
    """Returns why it failed. If only the reply outgrew the usual budget, `roomy` is run too."""
    call = client.run(usual, "index", None, CONTROL_BUDGET, timeout)
    if call.return_code and b"budget_too_small" in call.stdout + call.stderr:
        call = client.run(roomy, "index", None, CONTROL_BUDGET, timeout)
    if call.return_code != 0 or read_reply(call, RawReply)[0] == "error":
        return describe_failure(call)
    _, status = read_reply(call, IndexStatus)
    if status and not status.generation:
        return "index exited with 0, but published nothing"
    return None
