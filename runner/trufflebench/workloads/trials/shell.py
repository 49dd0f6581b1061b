"""The shell behind the door. Both solver arms get the same one, but for `trufflepig` on PATH."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from trufflebench.record.events import Call
from trufflebench.record.journal import Journal
from trufflebench.sandbox.connection import SandboxLostError
from trufflebench.sandbox.interface import Sandbox
from trufflebench.subjects.trufflepig import bound_command
from trufflebench.subjects.trufflepig.client import PAGE_BUDGET, SHOW_BUDGET, Client
from trufflebench.subjects.trufflepig.replies import Page, describe_failure, read_reply
from trufflebench.support.errors import ArmError
from trufflebench.workloads.trials.budget.delivery import Finished
from trufflebench.workloads.trials.uptake import why_not_ready

TOOLS = ("rg", "grep", "find", "sed", "awk", "cat", "head", "tail", "ls", "wc", "sort")

_BUDGETS = {"search": PAGE_BUDGET, "more": PAGE_BUDGET, "show": SHOW_BUDGET, "ctx": SHOW_BUDGET}
_LARGEST_FILE_BYTES = 256 << 20  # the arm's own directory is on the host's disk
_MOST_LOG_BYTES = 8 << 20  # for one call
_CHECK_SECONDS = 120


@dataclass(frozen=True)
class BoundCommand:
    directory: str
    log: BinaryIO


class Shell:
    def __init__(
        self,
        sandbox: Sandbox,
        root: str,
        check_host: Callable[[], None],
        bound: BoundCommand | None = None,
    ) -> None:
        """`check_host` raises ArmError if the engine or the disk has failed us."""
        self._sandbox, self._check_host, self._bound = sandbox, check_host, bound
        self.root = root
        self.lost: str | None = None  # how the agent ended its own sandbox

    def run(self, command: str, seconds: float, allowance: int) -> Finished:
        if not self.lost:
            try:
                done = self._sandbox.run(self._argv(command, allowance), seconds)
            except SandboxLostError as error:
                self._check_host()
                self.lost = str(error)
            else:
                if done.return_code:
                    self._check_host()
                return Finished(
                    done.ending, done.return_code, done.stdout, done.stderr, done.seconds
                )
        return Finished("not_started", None, b"", b"the sandbox has ended", 0.0)

    def subject_calls(self) -> list[Call]:
        """What `trufflepig` has run since this was last asked."""
        if self._bound is None:
            return []
        calls = []
        for line in self._bound.log.read(_MOST_LOG_BYTES).splitlines():
            with suppress(ValueError):  # the agent can write to the log too
                calls.append(Call.model_validate_json(line))
        return calls

    def _argv(self, command: str, allowance: int) -> list[str]:
        first = [self._bound.directory] if self._bound else []
        environment = {
            "PATH": ":".join([*first, self._sandbox.environment["PATH"]]),
            "HOME": "/tmp",
            "LANG": "C.UTF-8",
            bound_command.ALLOWANCE_VARIABLE: allowance,
        }
        return [
            *("/usr/bin/prlimit", f"--fsize={_LARGEST_FILE_BYTES}:"),
            *("/usr/bin/env", "-i", "-C", self.root),
            *(f"{name}={value}" for name, value in environment.items()),
            *("bash", "--norc", "-c", "--", command),
        ]


@contextmanager
def bind_command(client: Client, corpus: str) -> Iterator[BoundCommand]:
    layout = client.layout
    log_on_host, log_inside = layout.private_file("calls.jsonl")
    binding = {
        "verbs": {verb: client.query_argv(verb, None, corpus, it) for verb, it in _BUDGETS.items()},
        "environment": dict(client.sandbox.environment),
        "seconds": client.setup.timeouts.call_seconds,
        "log": log_inside,
    }
    layout.give(bound_command.BINDING_FILE, json.dumps(binding))
    script = layout.give("trufflepig", Path(bound_command.__file__).read_text(), executable=True)
    # Opened before the agent can put a link or a pipe in its place.
    with log_on_host.open("rb", buffering=0) as log:
        yield BoundCommand(os.path.dirname(script), log)


def check_tools(shell: Shell, journal: Journal) -> None:
    done = shell.run(f"type {' '.join(TOOLS)} >/dev/null", _CHECK_SECONDS, 0)
    said = " ".join(done.stderr.decode(errors="replace").split())
    detail = ", ".join(TOOLS) if done.return_code == 0 else f"{said}; see container.base_image"
    journal.check("ordinary tools", done.return_code == 0, detail, otherwise=ArmError)


def check_bound_command(shell: Shell, client: Client) -> None:
    """One search, by the very path that the agent's will take. Warm-up never uses its query."""
    done = shell.run("trufflepig search 'return value 0'", _CHECK_SECONDS, PAGE_BUDGET)
    name, calls = "trufflepig command", shell.subject_calls()
    if not calls:
        said = done.stderr.decode(errors="replace").strip()[-300:] or done.ending
        client.journal.check(name, False, f"it did not run: {said}", otherwise=ArmError)
    client.journal.event(calls[0])
    if read_reply(calls[0], Page)[1] is None:
        client.journal.check(name, False, describe_failure(calls[0]), otherwise=ArmError)
    problem = why_not_ready(calls[0], client.setup.lanes)
    client.journal.check(name, problem is None, problem or "searches through the arm, ready")
