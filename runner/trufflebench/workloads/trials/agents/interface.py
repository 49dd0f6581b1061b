"""What every kind of agent is told, and what it gives back."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from trufflebench.scoring.replies import Parser
from trufflebench.workloads.trials.agents.secrets import Redactor
from trufflebench.workloads.trials.budget.clock import Clock
from trufflebench.workloads.trials.budget.ledger import Budget
from trufflebench.workloads.trials.events import ModelTurn, Outcome, ToolCall
from trufflebench.workloads.trials.shell import MOST_REFUSALS, TOOLS
from trufflebench.workloads.trials.summary import AgentRecord

_INSTRUCTIONS = """\
Answer a question about a source tree. Your only access to the tree is {tool}. \
Each command runs in a new bash, in the tree's root, which is read-only. \
It has {tools} and the like, and no network.
{assistance}
You have {maximum_tool_calls} calls, {maximum_emitted_tokens} tokens of output in all, and \
{task_timeout_seconds:g} seconds. Each call's output is cut to {maximum_output_tokens_per_call} \
tokens. Once a call is refused, no other will run.

When you know enough, or a call is refused, {answering}. \
Name the files and lines that your answer rests on."""
_PROMPT = """\
Task {id} ({intent}), about {corpus} ({language}).
A search query to start from: {query}

{prompt}"""
_ASSISTANCE = "\nIt also has `{name}`, a code search that has indexed the tree:\n{usage}\n"


class Assistance(NamedTuple):
    """The subject, as an assisted trial has it."""

    name: str
    usage: str
    parser: Parser


@dataclass(frozen=True)
class Briefing:
    view: dict[str, Any]  # the solver view, and so nothing of the labels
    assistance: Assistance | None
    instructions: str

    @property
    def prompt(self) -> str:
        return _PROMPT.format(**self.view)


class Ending(NamedTuple):
    outcome: Outcome
    reason: str | None = None
    answer: str | None = None
    log: str | None = None


OUT_OF_TIME = Ending("timeout", "it gave no answer in time")
IGNORED_REFUSAL = Ending("ignored_refusal", f"it went on calling after {MOST_REFUSALS} refusals")


class Phrasing(NamedTuple):
    """How the instructions speak of calling, and of answering."""

    tool: str = "the tool `run`, which takes one shell command"
    answering: str = "reply with your answer and no tool call"


class Tool(Protocol):
    """The shell tool of a trial, or of the agent's check."""

    trial: str
    root: str  # where commands start
    budget: Budget
    clock: Clock

    @property
    def seconds_left(self) -> float: ...

    @property
    def is_ignored(self) -> bool: ...

    def run(self, command: str) -> ToolCall: ...

    def record(self, turn: ModelTurn) -> None: ...


class Agent(Protocol):
    record: AgentRecord
    phrasing: Phrasing
    redactor: Redactor

    def check(self) -> None:
        """Raise InputError if no trial could work now."""

    def solve(self, briefing: Briefing, tool: Tool) -> Ending:
        """Whatever the agent does is an Ending. ArmError means that our side failed."""


def brief(
    view: dict[str, Any], phrasing: Phrasing, assistance: Assistance | None = None
) -> Briefing:
    instructions = _INSTRUCTIONS.format(
        tools=", ".join(TOOLS),
        assistance=_ASSISTANCE.format(**assistance._asdict()) if assistance else "",
        **phrasing._asdict(),
        **view["limits"],
    )
    return Briefing(view, assistance, instructions)
