"""The check of an agent: a small task that is in no manifest, and needs one call."""

from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.workloads.trials.agents.interface import Agent, Briefing
from trufflebench.workloads.trials.budget.clock import Clock
from trufflebench.workloads.trials.budget.ledger import Budget
from trufflebench.workloads.trials.events import LOST, ModelTurn, ToolCall, total_usage

_SECONDS = 600  # a local server may have to load its model, and then read a long prompt
_MOST_CALLS = 3
_OUTPUT = "The word is truffle.\n"


class NoCallError(InputError):
    """The agent and its endpoint work, but the model chose to make no call."""


class CheckTool:
    """Runs nothing, since no sandbox exists yet, and gives every command the same output."""

    trial, root = "check", "/corpus/check"

    def __init__(self, most_calls: int) -> None:
        self.budget = Budget(maximum_tool_calls=_MOST_CALLS, task_timeout_seconds=_SECONDS)
        self.clock, self.calls, self.turns = Clock(), 0, list[ModelTurn]()
        self._most_calls = most_calls

    @property
    def seconds_left(self) -> float:
        return _SECONDS - self.clock.now()

    @property
    def is_ignored(self) -> bool:
        return self.calls >= self._most_calls

    def record(self, turn: ModelTurn) -> None:
        self.turns.append(turn)

    def run(self, command: str) -> ToolCall:
        self.calls += 1
        return ToolCall(
            trial=self.trial,
            command=command,
            status="ok",
            admitted=True,
            exit_code=0,
            stdout=_OUTPUT,
            stderr="",
            notice=None,
            complete_delivery=True,
            tokens=0,
            observed_tokens=None,
            token_cost_censored=False,
            seconds=None,
            wall_seconds=0,
        )


def check_by_a_call(agent: Agent, advice: str, *, to_the_end: bool = True) -> None:
    """`to_the_end` also shows that the endpoint accepts a conversation with a call in it."""
    tool = CheckTool(_MOST_CALLS if to_the_end else 1)
    view = {
        "id": "check",
        "intent": "a check of your tool",
        "corpus": "one file",
        "language": "English",
        "query": "word",
        "prompt": "Which word does README name? Run `cat README` to find out.",
    }
    instructions = (
        f"Answer a question about a source tree. Your only access to the tree is "
        f"{agent.phrasing.tool}. After one call, {agent.phrasing.answering}."
    )
    ending = agent.solve(Briefing(view, None, instructions), tool)
    if usage := total_usage([it.usage for it in tool.turns]):
        progress.log.info("The agent's check used %s model tokens.", f"{usage.total_tokens:,}")
    if ending.outcome in (*LOST, "token_limit"):
        raise InputError(
            f"the agent failed its check: {ending.reason}. Check that the server is up, and its "
            "address, model and key."
        )
    if tool.calls and ending.outcome not in ("crashed", "timeout"):
        return
    said = " ".join((ending.answer or "").split())[:200]
    log = " ".join((ending.log or "").split())[-400:]
    facts = [ending.reason, said and f"it answered {said!r}", log and f"its log ends {log!r}"]
    told = "; ".join(filter(None, facts))
    if tool.calls:  # every trial would end in this way too, and count as the agent's own failure
        raise InputError(
            f"the agent failed its check after its call ({told}). Check its settings, and that "
            "its endpoint accepts a call's result."
        )
    raise (NoCallError if ending.outcome in ("answered", "refused") else InputError)(
        f"the agent made no call when its check asked for one ({told}). {advice}"
    )
