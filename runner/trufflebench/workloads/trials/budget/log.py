"""A line of the ledger's log, as it is read back."""

import base64
from typing import Literal

from pydantic import PositiveInt

from trufflebench.support.fields import Count, OpenTable
from trufflebench.workloads.trials.budget.ledger import Command


class LoggedCall(OpenTable):
    record_type: Literal["trial_tool_call"]
    sequence: PositiveInt
    status: str
    command: Command | None = None
    complete_delivery: bool
    stdout_b64: str = ""
    delivered_stdout_bytes: Count = 0
    delivered_stderr_bytes: Count = 0
    delivered_emitted_tokens: Count
    observed_emitted_tokens: Count | None
    tokenizer: str | None = None
    token_cost_censored: bool
    elapsed_seconds: float | None

    @property
    def delivered_stdout(self) -> bytes:
        return base64.b64decode(self.stdout_b64, validate=True)[: self.delivered_stdout_bytes]
