"""A chat model, given `run` as its one tool."""

import json
import time
from typing import Any

from trufflebench.workloads.trials.agents.chat_client import (
    ChatClient,
    Completion,
    Endpoint,
    EndpointError,
    EndpointTimeoutError,
    Message,
)
from trufflebench.workloads.trials.agents.check import check_by_a_call
from trufflebench.workloads.trials.agents.context import GrowingContext
from trufflebench.workloads.trials.agents.interface import (
    IGNORED_REFUSAL,
    OUT_OF_TIME,
    Briefing,
    Ending,
    Phrasing,
    Tool,
)
from trufflebench.workloads.trials.bill import Prices
from trufflebench.workloads.trials.events import ModelTurn, RequestedCall, ToolCall
from trufflebench.workloads.trials.summary import AgentRecord

SPARE_TURNS = 4  # beyond one for each call: to answer, to be refused, and to mend a malformed call

_TOOL: Message = {
    "type": "function",
    "function": {
        "name": "run",
        "description": "Run one shell command in the root of the source tree.",
        "parameters": {
            "type": "object",
            "properties": {"command": {"type": "string"}},
            "required": ["command"],
            "additionalProperties": False,
        },
    },
}


class ChatAgent:
    phrasing = Phrasing()

    def __init__(
        self, endpoint: Endpoint, maximum_turns: int | None, prices: Prices | None = None
    ) -> None:
        self._client, self._maximum_turns = ChatClient(endpoint), maximum_turns
        self.redactor = self._client.redactor
        effort = endpoint.parameters.get("reasoning_effort")
        self.record = AgentRecord(
            kind="chat",
            model=endpoint.model,
            reasoning_effort=str(effort) if effort else None,
            prices=prices,
        )

    def check(self) -> None:
        self._client.check([_TOOL])  # which gives up at once on a server that is down
        check_by_a_call(self, "Choose a model and a chat template that have tool calls.")

    def solve(self, briefing: Briefing, tool: Tool) -> Ending:
        messages: list[Message] = [
            {"role": "system", "content": briefing.instructions},
            {"role": "user", "content": briefing.prompt},
        ]
        turns = self._maximum_turns or tool.budget.maximum_tool_calls + SPARE_TURNS
        context = GrowingContext()
        for turn in range(1, turns + 1):
            if tool.seconds_left <= 0:
                return OUT_OF_TIME
            try:
                reply, calls = self._ask(messages, tool, turn)
            except EndpointTimeoutError:
                return OUT_OF_TIME
            except EndpointError as error:
                return Ending(error.outcome, str(error))
            if cut := context.cut_at(reply.usage):
                return cut
            if not calls:
                return _ending(reply)
            echoes = list(map(_echoed, calls, reply.message["tool_calls"]))
            messages.append(reply.message | {"role": "assistant", "tool_calls": echoes})
            for call in calls:  # parallel ones too run one at a time, and each is charged
                if tool.is_ignored:
                    return IGNORED_REFUSAL
                result = call.fault or _told(tool.run(self.redactor.text(_command(call))))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return Ending("turn_limit", f"it gave no answer in {turns} turns")

    def _ask(
        self, messages: list[Message], tool: Tool, turn: int
    ) -> tuple[Completion, list[RequestedCall]]:
        started = time.monotonic()
        reply = self._client.complete(messages, [_TOOL], tool.seconds_left, clock=tool.clock)
        ids = [call.id for call in reply.calls]
        if "" in ids or len(set(ids)) < len(ids):  # a server would refuse such a history
            ids = [f"call_{turn}_{number}" for number in range(len(ids))]
        calls = [
            call.model_copy(update={"id": id, "fault": _fault(call)})
            for id, call in zip(ids, reply.calls, strict=True)
        ]
        tool.record(
            ModelTurn(
                trial=tool.trial,
                text=reply.text or reply.refusal,
                calls=calls,
                finish_reason=reply.finish_reason,
                usage=reply.usage,
                seconds=time.monotonic() - started,
                retries=reply.retries,
            )
        )
        return reply, calls


def _command(call: RequestedCall) -> Any:
    try:
        return json.loads(call.arguments)["command"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _fault(call: RequestedCall) -> str | None:
    if call.name != "run":
        return "Nothing was run: the only tool is `run`."
    command = _command(call)
    if not (isinstance(command, str) and command.strip()):
        return 'Nothing was run: the arguments must be JSON, as in {"command": "ls"}.'
    return None


def _echoed(call: RequestedCall, sent: Any) -> Message:
    """With any signature that it has. Servers parse it, so a malformed one goes back empty."""
    function = {"name": "run", "arguments": "{}" if call.fault else call.arguments}
    mended = {"id": call.id, "type": "function", "function": function}
    return (sent if isinstance(sent, dict) else {}) | mended


def _told(call: ToolCall) -> str:
    status = f"exit code {call.exit_code}" if call.admitted and call.exit_code else None
    notes = [f"[{note}]" for note in (status, call.notice) if note]
    return "\n".join(filter(None, [call.stdout, call.stderr, *notes])) or "[no output]"


def _ending(reply: Completion) -> Ending:
    if reply.refusal or reply.finish_reason == "content_filter":
        return Ending("refused", reply.refusal or "the endpoint's content filter stopped it")
    if reply.finish_reason == "length":
        return Ending("token_limit", "its reply was cut off at the limit of tokens")
    if answer := (reply.text or "").strip():
        return Ending("answered", answer=answer)
    return Ending("no_answer", "its reply was empty")
