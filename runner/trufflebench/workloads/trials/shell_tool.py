"""The one way from an agent to its corpus: a shell command, charged by the ledger and recorded."""

import time
from collections.abc import Callable
from pathlib import Path

from trufflebench.record.events import Call
from trufflebench.record.journal import Journal
from trufflebench.support.tokens import Tokenizer
from trufflebench.workloads.trials.budget.delivery import Finished
from trufflebench.workloads.trials.budget.ledger import REFUSALS, Budget, Ledger
from trufflebench.workloads.trials.budget.log import LoggedCall
from trufflebench.workloads.trials.events import ToolCall
from trufflebench.workloads.trials.shell import Shell

MOST_REFUSALS = 24  # a batch of parallel calls may overshoot the budget in good faith

Redact = Callable[[bytes], bytes]


class _Entry(LoggedCall):
    wall_elapsed_seconds: float


class ShellTool:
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
        self._shell, self._redact, self._log = shell, redact, directory / "log"
        # The events are the lasting record.
        self._ledger = Ledger(directory / "state", self._log, budget, tokenizer, durable=False)
        self._allowed_seconds = budget.task_timeout_seconds + answer_seconds
        self._clock_start = time.monotonic()
        self._tokens = self._admitted = self._refused = 0

    @property
    def seconds_left(self) -> float:
        """For the agent to answer in. Like the ledger's, this clock restarts at the first call."""
        return self._clock_start + self._allowed_seconds - time.monotonic()

    @property
    def is_ignored(self) -> bool:
        """Whether the agent keeps calling, though it is refused."""
        return self._refused >= MOST_REFUSALS

    def run(self, command: str) -> ToolCall:
        if not self._admitted:
            self._clock_start = time.monotonic()
        delivery = self._ledger.call(command, lambda seconds: self._execute(command, seconds))
        entry = _Entry.model_validate_json(self._log.read_bytes())
        self._log.unlink()  # it holds up to megabytes that were not delivered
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
            complete_delivery=entry.complete_delivery,
            tokens=delivery.tokens,
            observed_tokens=entry.observed_emitted_tokens,
            token_cost_censored=entry.token_cost_censored,
            seconds=entry.elapsed_seconds,
            wall_seconds=entry.wall_elapsed_seconds,
            subject_calls=self._subject_calls() if admitted else [],
        )
        self.journal.event(call)
        return call

    def _execute(self, command: str, seconds: float) -> Finished:
        tokens_left = self.budget.maximum_emitted_tokens - self._tokens
        allowance = min(self.budget.maximum_output_tokens_per_call, tokens_left)
        done = self._shell.run(command, seconds, allowance)
        return done._replace(stdout=self._as_text(done.stdout), stderr=self._as_text(done.stderr))

    def _as_text(self, output: bytes) -> bytes:
        """The ledger withholds all for one stray byte, which `cat` prints and `show` escapes."""
        return self._redact(output).decode(errors="replace").encode()

    def _subject_calls(self) -> list[Call]:
        return [
            call.model_copy(
                update={"stdout": self._redact(call.stdout), "stderr": self._redact(call.stderr)}
            )
            for call in self._shell.subject_calls()
        ]
