"""The shell that runs an agent's commands. An assisted trial's also has the subject on PATH."""

from collections.abc import Callable
from contextlib import suppress

from trufflebench.record.events import Call
from trufflebench.record.journal import Journal
from trufflebench.sandbox.connection import SandboxLostError
from trufflebench.sandbox.interface import Sandbox
from trufflebench.scoring.replies import Exchange
from trufflebench.subjects.adapter import ALLOWANCE_VARIABLE, AgentCommand
from trufflebench.subjects.subject import PAGE_BUDGET, Subject
from trufflebench.support.errors import ArmError, VoidArmError
from trufflebench.workloads.trials.budget.delivery import Finished

TOOLS = ("rg", "grep", "find", "sed", "awk", "cat", "head", "tail", "ls", "wc", "sort")

_LARGEST_FILE_BYTES = 256 << 20  # the arm's own directory is on the host's disk
_MOST_LOG_BYTES = 8 << 20  # for one call
_CHECK_SECONDS = 120


class Shell:
    def __init__(
        self,
        sandbox: Sandbox,
        root: str,
        check_host: Callable[[], None],
        bound: AgentCommand | None = None,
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
        """What the subject has run since this was last asked."""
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
            ALLOWANCE_VARIABLE: allowance,
        }
        return [
            *("/usr/bin/prlimit", f"--fsize={_LARGEST_FILE_BYTES}:"),
            *("/usr/bin/env", "-i", "-C", self.root),
            *(f"{name}={value}" for name, value in environment.items()),
            *("bash", "--norc", "-c", "--", command),
        ]


def check_tools(shell: Shell, journal: Journal) -> None:
    done = shell.run(f"type {' '.join(TOOLS)} >/dev/null", _CHECK_SECONDS, 0)
    said = " ".join(done.stderr.decode(errors="replace").split())
    detail = ", ".join(TOOLS) if done.return_code == 0 else f"{said}; see container.base_image"
    journal.check("ordinary tools", done.return_code == 0, detail, otherwise=ArmError)


def check_agent_command(shell: Shell, subject: Subject, command: str) -> None:
    """One search, by the very path that the agent's will take. Warm-up never uses its query."""
    done = shell.run(f"{command} search 'return value 0'", _CHECK_SECONDS, PAGE_BUDGET)
    name, calls, journal = f"{command} command", shell.subject_calls(), subject.journal
    if not calls:
        said = done.stderr.decode(errors="replace").strip()[-300:] or done.ending
        journal.check(name, False, f"it did not run: {said}", otherwise=ArmError)
    journal.event(calls[0])
    search = Exchange(calls[0], subject.parser)
    problem = search.readiness.problem
    detail = problem or "searches through the arm, ready"
    journal.check(
        name, problem is None, detail, otherwise=VoidArmError if search.page else ArmError
    )
