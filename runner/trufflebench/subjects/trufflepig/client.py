"""Making calls of the subject, each of which is recorded before anything reads it."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from trufflebench.record.events import Call, Execution
from trufflebench.record.journal import Journal
from trufflebench.sandbox.interface import Sandbox
from trufflebench.subjects.setup import Lanes, Layout, Setup
from trufflebench.subjects.trufflepig.command_line import (
    HELP_BUDGET,
    CommandLine,
    flags_in,
    flags_needed,
    scoped_query,
)
from trufflebench.subjects.trufflepig.replies import describe_failure
from trufflebench.support.errors import ArmError

PAGE_BUDGET = 600
SHOW_BUDGET = 900
_CONTROL_BUDGET = 100_000  # control verbs fit whole or fail
_ROOM_BYTES = 1 << 20


class Search(NamedTuple):
    task: str
    query: str
    corpus: str


class Client:
    def __init__(self, setup: Setup, layout: Layout, sandbox: Sandbox, journal: Journal) -> None:
        self.setup, self.layout, self.sandbox, self.journal = setup, layout, sandbox, journal
        self._command_line = CommandLine(layout, self._find_flags(), setup.hit_limit)

    def query(self, verb: str, argument: str, corpus: str, budget: int, timeout: float) -> Call:
        """A call as an agent would make it, with the arm's lanes and scope."""
        argv = self.query_argv(verb, argument, corpus, budget)
        return self._call(verb, argument, argv, budget, timeout)

    def show_in_turn(
        self, handles: Sequence[str], corpus: str, budget: int, total_seconds: float
    ) -> list[Call]:
        commands = [self.query_argv("show", handle, corpus, budget) for handle in handles]
        ran = self.sandbox.run_in_turn(commands, self.setup.timeouts.call_seconds, total_seconds)
        return [self._record(it, "show", at, budget) for at, it in zip(handles, ran, strict=False)]

    def search_together(
        self, searches: Sequence[Search], budget: int, timeout: float
    ) -> list[Call]:
        commands = [self.query_argv("search", it.query, it.corpus, budget) for it in searches]
        executions = self.sandbox.run_together(commands, timeout)
        calls = []
        for search, execution in zip(searches, executions, strict=True):
            with self.journal.at(task=search.task):
                calls.append(self._record(execution, "search", search.query, budget))
        return calls

    def control(self, verb: str, corpus: str, *options: str, timeout: float | None = None) -> Call:
        """A call that manages one member."""
        argv = self._command_line.argv(
            verb,
            None,
            corpus=corpus,
            budget=_CONTROL_BUDGET,
            lanes=self.setup.lanes if verb.startswith("semantic") else Lanes(),
            only_member=True,
            options=options,
        )
        timeout = timeout or self.setup.timeouts.call_seconds
        return self._call(verb, corpus, argv, _CONTROL_BUDGET, timeout)

    def standalone(
        self, verb: str, arguments: Sequence[str], variables: Mapping[str, str], timeout: float
    ) -> Call:
        """A call that needs no workspace or daemon, with more variables than the others get."""
        root = next(iter(self.layout.roots.values()))
        argv = [self.layout.binary, "--no-workspace", "--root", root, "--cache", self.layout.cache]
        argv += ["--budget", str(_CONTROL_BUDGET), verb, *arguments]
        sandbox = replace(self.sandbox, environment={**self.sandbox.environment, **variables})
        return self._record(sandbox.run(argv, timeout), verb, " ".join(arguments), _CONTROL_BUDGET)

    def query_argv(self, verb: str, argument: str | None, corpus: str, budget: int) -> list[str]:
        is_query = verb == "search" and argument is not None
        return self._command_line.argv(
            verb,
            scoped_query(argument or "", self.setup.scope) if is_query else argument,
            corpus=corpus,
            budget=budget,
            lanes=self.setup.lanes,
            only_member=self.setup.scope == "member",
        )

    def check_room(self) -> None:
        cache = self.layout.cache_on_host
        if shutil.disk_usage(cache.parent).free < _ROOM_BYTES:
            raise ArmError(f"the disk that holds {cache} is full")

    def _find_flags(self) -> frozenset[str]:
        argv = [self.layout.binary, "--help", "--budget", str(HELP_BUDGET)]
        call = self._call("help", None, argv, HELP_BUDGET, self.setup.timeouts.call_seconds)
        flags = flags_in(call.stdout) if call.return_code == 0 else frozenset()
        missing = [flag for flag in flags_needed(self.setup.lanes) if flag not in flags]
        if not flags:
            detail = describe_failure(call)
        elif missing:
            detail = f"this build has no {', '.join(missing)}; give the arm one that has"
        else:
            known = [flag for flag in ("--no-sem", "--no-rerank") if flag in flags]
            detail = f"lane switches: {', '.join(known) or 'none'}"
        self.journal.check("flags", not missing, detail, otherwise=ArmError)
        return flags

    def _call(
        self, verb: str, argument: str | None, argv: list[str], budget: int, timeout: float
    ) -> Call:
        return self._record(self.sandbox.run(argv, timeout), verb, argument, budget)

    def _record(self, execution: Execution, verb: str, argument: str | None, budget: int) -> Call:
        call = Call(**dict(execution), operation=verb, argument=argument, budget=budget)
        self.journal.event(call)
        # Neither is the subject's own failure, so the attempt must not be graded as a miss.
        self.sandbox.check_memory()
        if call.return_code:
            self.check_room()
        return call
