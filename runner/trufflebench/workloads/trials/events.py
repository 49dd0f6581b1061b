"""The lines that trials add to `events.jsonl`."""

from collections.abc import Sequence
from typing import Final, Literal

from pydantic import Field

from trufflebench.record.events import Event, Record, Relayed

SolverArm = Literal["ordinarytools", "ordinarytools+trufflepig"]
Outcome = Literal[
    "answered",
    "no_answer",
    "refused",
    "turn_limit",
    "ignored_refusal",
    "timeout",
    "token_limit",
    "crashed",
    "sandbox_lost",
    "endpoint_error",
    "context_cut",
    "killed",
    "interrupted",
    "not_run",
]
# These outcomes are the host's fault, so the trial is run again.
LOST: tuple[Outcome, ...] = ("endpoint_error", "context_cut", "killed", "interrupted", "not_run")
ORDINARY: Final = "ordinarytools"
ASSISTED: Final = "ordinarytools+trufflepig"
SOLVER_ARMS: tuple[SolverArm, SolverArm] = (ORDINARY, ASSISTED)


class TrialEvent(Event):
    trial: str  # as upstream names them: B01 with ordinary tools, A01 assisted, A01R its rerun


class TrialAssigned(TrialEvent):
    """Every original is assigned before the first one starts."""

    type: Literal["trial_assigned"] = "trial_assigned"
    task_id: str
    solver_arm: SolverArm
    repeat: int  # from 1
    rerun: int = 0  # 0 for the original
    shared_by: list[str] = []  # the arms that it counts in, if several. One of them runs it.


class TrialStart(TrialEvent):
    """The sandbox is proven, and this is all that the agent is told."""

    type: Literal["trial_start"] = "trial_start"
    instructions: str
    prompt: str
    root: str  # the corpus's path in the sandbox


class ModelUsage(Record):
    prompt_tokens: int = Field(ge=0)  # all input, cached or not
    completion_tokens: int = Field(ge=0)  # all output, reasoning included
    cached_tokens: int | None = Field(default=None, ge=0)
    cache_write_tokens: int | None = Field(default=None, ge=0)
    reasoning_tokens: int | None = Field(default=None, ge=0)

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


def total_usage(usages: Sequence[ModelUsage | None]) -> ModelUsage | None:
    """A sum with a part missing would pass for the whole."""
    known = [usage for usage in usages if usage]
    if not known or len(known) < len(usages):
        return None
    counts = {name: [getattr(it, name) for it in known] for name in ModelUsage.model_fields}
    return ModelUsage(**{name: sum(it) for name, it in counts.items() if None not in it})


class RequestedCall(Record):
    """A tool call as the model wrote it, well formed or not."""

    id: str
    name: str
    arguments: str
    fault: str | None = None  # why it never reached the shell tool, as the model was told


class ModelTurn(TrialEvent):
    type: Literal["model_turn"] = "model_turn"
    text: str | None
    calls: list[RequestedCall]
    finish_reason: str | None
    usage: ModelUsage | None
    seconds: float | None  # null for an agent program
    retries: int


class ToolCall(Relayed, TrialEvent):
    """One use of the shell tool. Its output is what the agent was given, and no more."""

    type: Literal["tool_call"] = "tool_call"
    command: str
    status: str  # the ledger's
    admitted: bool
    exit_code: int
    stdout: str
    stderr: str
    notice: str | None
    complete_delivery: bool
    tokens: int
    observed_tokens: int | None  # before clipping
    token_cost_censored: bool
    seconds: float | None
    wall_seconds: float  # since the trial's first call


class TrialEnd(TrialEvent):
    type: Literal["trial_end"] = "trial_end"
    outcome: Outcome
    reason: str | None = None
    answer: str | None = None
    log: str | None = None  # the end of a command agent's stderr


TRIAL_EVENTS = (TrialAssigned, TrialStart, ModelTurn, ToolCall, TrialEnd)


def outcome_text(outcome: str) -> str:
    return outcome.replace("_", " ")
