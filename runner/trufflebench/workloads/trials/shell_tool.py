"""The one way from an agent to its corpus: a shell command, charged by the ledger and recorded."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from trufflebench.record.events import Call
from trufflebench.record.journal import Journal
from trufflebench.support.tokens import Tokenizer
from trufflebench.workloads.trials.budget.delivery import Finished
from trufflebench.workloads.trials.budget.ledger import REFUSALS, Budget, Ledger
from trufflebench.workloads.trials.events import ToolCall
from trufflebench.workloads.trials.shell import Shell

MOST_REFUSALS = 24  # a batch of parallel calls may overshoot the budget in good faith

Redact = Callable[[bytes], bytes]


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
        self._shell, self._redact = shell, redact
        state, no_log = directory / "state", Path(os.devnull)  # the journal records each call
        self._ledger = Ledger(state, no_log, budget, tokenizer, durable=False)
        self._allowed_seconds = budget.task_timeout_seconds + answer_seconds
        self._clock_start = time.monotonic()
        self._tokens = self._admitted = self._refused = 0

    @property
    def seconds_left(self) -> float:
        """The time left to answer in. Like the ledger's clock, it restarts at the first call."""
        return self._clock_start + self._allowed_seconds - time.monotonic()

    @property
    def is_ignored(self) -> bool:
        """Whether the agent keeps calling, though it is refused."""
        return self._refused >= MOST_REFUSALS

    def run(self, command: str) -> ToolCall:
        if not self._admitted:
            self._clock_start = time.monotonic()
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
        done = self._shell.run(command, seconds, allowance)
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
