"""An agent's one way to its corpus: a shell whose commands are charged and recorded."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from trufflebench.record.events import Call
from trufflebench.record.journal import Journal
from trufflebench.sandbox.connection import SandboxLostError
from trufflebench.sandbox.interface import Sandbox
from trufflebench.scoring.replies import Exchange
from trufflebench.subjects.subject import PAGE_BUDGET, Subject
from trufflebench.support.errors import ArmError
from trufflebench.support.tokens import Tokenizer
from trufflebench.workloads.trials.budget.clock import Clock
from trufflebench.workloads.trials.budget.delivery import Finished
from trufflebench.workloads.trials.budget.ledger import REFUSALS, Budget, Ledger
from trufflebench.workloads.trials.events import ModelTurn, ToolCall
from trufflebench.workloads.trials.relay import COMMAND_DIRECTORY, Relay

TOOLS = ("rg", "grep", "find", "sed", "awk", "cat", "head", "tail", "ls", "wc", "sort")

_LARGEST_FILE_BYTES = 256 << 20
_CHECK_SECONDS = 120
MOST_REFUSALS = 24  # a batch of parallel calls may overshoot the budget in good faith
Redact = Callable[[bytes], bytes]


class Shell:
    """Runs commands in the sandbox. An assisted trial's also has the subject on PATH."""

    def __init__(
        self,
        sandbox: Sandbox,
        root: str,
        check_host: Callable[[], None],
        relay: Relay | None = None,
    ) -> None:
        """`check_host` raises ArmError if the engine or the disk has failed us."""
        self._sandbox, self._check_host, self._relay = sandbox, check_host, relay
        self.root = root
        self.lost: str | None = None  # how the agent ended its own sandbox

    def run(self, command: str, seconds: float, allowance: int) -> Finished:
        if not self.lost:
            try:
                with self._relay.serving(seconds, allowance) if self._relay else nullcontext():
                    done = self._sandbox.run(self._argv(command), seconds)
            except SandboxLostError as error:
                self._check_host()
                self.lost = str(error)
            else:
                if done.return_code:
                    self._check_host()
                assert done.ending != "server_ended"
                awake = done.seconds - done.paused_ns / 1e9
                return Finished(done.ending, done.return_code, done.stdout, done.stderr, awake)
        return Finished("not_started", None, b"", b"the sandbox has ended", 0.0)

    def subject_calls(self) -> list[Call]:
        """What the subject has run since this was last asked."""
        return self._relay.take_calls() if self._relay else []

    def _argv(self, command: str) -> list[str]:
        first = [COMMAND_DIRECTORY] if self._relay else []
        environment = {
            "PATH": ":".join([*first, self._sandbox.environment["PATH"]]),
            "HOME": "/tmp",
            "LANG": "C.UTF-8",
        }
        return [
            *("/usr/bin/prlimit", f"--fsize={_LARGEST_FILE_BYTES}:"),
            *("/usr/bin/env", "-i", "-C", self.root),
            *(f"{name}={value}" for name, value in environment.items()),
            *("bash", "--norc", "-c", "--", command),
        ]


class ShellTool:
    """The shell as an agent gets it: the ledger admits each command, and the journal keeps it."""

    def __init__(
        self,
        trial: str,
        shell: Shell,
        budget: Budget,
        tokenizer: Tokenizer,
        journal: Journal,
        directory: Path,
        answer_seconds: float,
        redact: Redact,
    ) -> None:
        self.trial, self.budget, self.journal = trial, budget, journal
        self._shell, self._redact, self.root = shell, redact, shell.root
        state, no_log = directory / "state", Path(os.devnull)  # the journal records each call
        self.clock = Clock()
        self._ledger = Ledger(state, no_log, budget, tokenizer, durable=False, clock=self.clock.now)
        self._allowed_seconds = budget.task_timeout_seconds + answer_seconds
        self._clock_start = self.clock.now()
        self._tokens = self._admitted = self._refused = 0
        self.commands: list[str] = []  # those that were run

    @property
    def seconds_left(self) -> float:
        """The time left to answer in. Like the ledger's clock, it restarts at the first call."""
        return self._clock_start + self._allowed_seconds - self.clock.now()

    @property
    def is_ignored(self) -> bool:
        """Whether the agent keeps calling, though it is refused."""
        return self._refused >= MOST_REFUSALS

    def record(self, turn: ModelTurn) -> None:
        self.journal.event(turn)

    def run(self, command: str) -> ToolCall:
        if not self._admitted:
            self._clock_start = self.clock.now()
        delivery = self._ledger.call(command, lambda seconds: self._execute(command, seconds))
        admitted = delivery.status not in REFUSALS
        self._tokens += delivery.tokens
        self._admitted += admitted
        self._refused += not admitted
        call = ToolCall(
            trial=self.trial,
            command=command,
            status=delivery.status,
            admitted=admitted,
            exit_code=delivery.exit_code,
            stdout=delivery.stdout.decode(),
            stderr=delivery.stderr.decode(),
            notice=delivery.notice,
            complete_delivery=delivery.logged["complete_delivery"],
            tokens=delivery.tokens,
            observed_tokens=delivery.logged["observed_emitted_tokens"],
            token_cost_censored=delivery.logged["token_cost_censored"],
            seconds=delivery.logged["elapsed_seconds"],
            wall_seconds=delivery.logged["wall_elapsed_seconds"],
            subject_calls=self._subject_calls() if admitted else [],
        )
        self.journal.event(call)
        return call

    def _execute(self, command: str, seconds: float) -> Finished:
        tokens_left = self.budget.maximum_emitted_tokens - self._tokens
        allowance = min(self.budget.maximum_output_tokens_per_call, tokens_left)
        self.commands.append(command)
        started = self.clock.now()
        done = self._shell.run(command, seconds, allowance)
        self.clock.set_back(started + done.seconds)  # the sandbox may have been paused
        return done._replace(stdout=self._as_text(done.stdout), stderr=self._as_text(done.stderr))

    def _as_text(self, output: bytes) -> bytes:
        """Replaces bytes that are not UTF-8, for which the ledger would withhold all the output."""
        return self._redact(output).decode(errors="replace").encode()

    def _subject_calls(self) -> list[Call]:
        return [
            call.model_copy(
                update={"stdout": self._redact(call.stdout), "stderr": self._redact(call.stderr)}
            )
            for call in self._shell.subject_calls()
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
    if problem and search.page:
        journal.void_for_last_search(name, problem)
    else:
        journal.check(name, problem is None, detail, otherwise=ArmError)
