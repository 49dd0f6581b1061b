"""Running a subject's commands. Each is recorded before anything reads it."""

import errno
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from trufflebench.record.events import Call, Execution
from trufflebench.record.journal import Recorder
from trufflebench.sandbox.interface import Sandbox
from trufflebench.support.disk_errors import explained
from trufflebench.support.errors import ArmError

_ROOM_BYTES = 1 << 20


class Request(NamedTuple):
    """What a workload asks of any tool."""

    verb: str
    argument: str
    corpus: str
    budget: int


class Caller(Protocol):
    def __call__(
        self, requests: Sequence[Request], timeout: float, total_seconds: float | None = None
    ) -> list[Call]:
        """Makes the calls at once, and records none.

        With `total_seconds` it makes them in turn, and may stop after any but the first.
        """


# Makes a command line from the verb, its argument, the corpus and the budget.
Argv = Callable[[str, str, str, int], list[str]]


def by_command_line(client: "Client", argv: Argv) -> Caller:
    def make_calls(
        requests: Sequence[Request], timeout: float, total_seconds: float | None = None
    ) -> list[Call]:
        commands, sandbox = [argv(*it) for it in requests], client.sandbox
        ran = (
            sandbox.run_together(commands, timeout)
            if total_seconds is None
            else sandbox.run_in_turn(commands, timeout, total_seconds)
        )
        return [
            Call(**dict(execution), operation=it.verb, argument=it.argument, budget=it.budget)
            for it, execution in zip(requests, ran, strict=False)
        ]

    return make_calls


@dataclass(frozen=True)
class Client:
    sandbox: Sandbox
    journal: Recorder
    cache: Path | None = None  # the subject's cache on the host, if the runner made it

    def run(
        self, argv: list[str], verb: str, argument: str | None, budget: int, timeout: float
    ) -> Call:
        return self.record(self.sandbox.run(argv, timeout), verb, argument, budget)

    def record(self, execution: Execution, verb: str, argument: str | None, budget: int) -> Call:
        return self.keep(Call(**dict(execution), operation=verb, argument=argument, budget=budget))

    def keep(self, call: Call) -> Call:
        self.journal.event(call)
        # Running out of memory or disk is the host's failure, and must not be graded as a miss.
        self.sandbox.check_memory()
        if call.return_code:
            self.check_room()
        return call

    def check_room(self) -> None:
        if self.cache and shutil.disk_usage(self.cache.parent).free < _ROOM_BYTES:
            full = OSError(errno.ENOSPC, "the disk is full", str(self.cache))
            raise ArmError(explained(full))


def describe_failure(call: Call) -> str:
    """What went wrong with a call, in a line for people."""
    if call.ending == "timeout":
        return f"{call.operation} gave no answer in {call.seconds:.1f} s"
    if call.ending == "output_limit":
        return f"{call.operation} flooded its output, and was stopped"
    # Stderr first: an error too long for the budget is replaced on stdout.
    output = (call.stderr.strip() or call.stdout.strip()).decode(errors="replace")
    said = " ".join(output[:300].split()) or "no output"
    if call.ending == "server_ended":
        last_words = " ".join(output[-300:].split()) or "no output"
        return f"the server ended with status {call.return_code}: {last_words}"
    if call.return_code is None:
        return f"{call.operation} could not start: {said}"
    if call.return_code < 0:
        return f"{call.operation} was killed by signal {-call.return_code}: {said}"
    if call.return_code == 0:
        return f"{call.operation} gave no usable reply: {said}"
    return f"{call.operation} exited with {call.return_code}: {said}"


def check_indexing_step(call: Call, corpus: str) -> None:
    """Fails the arm unless the call, which was given `timeouts.index_seconds`, succeeded."""
    if call.return_code != 0:
        advice = " (raise timeouts.index_seconds)" if call.ending == "timeout" else ""
        raise ArmError(f"{corpus}: {describe_failure(call)}{advice}")
