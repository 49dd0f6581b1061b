"""The part of the Model Context Protocol that a search needs, over a server's stdin and stdout."""

import itertools
import json
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from trufflebench.record.events import Call, Execution
from trufflebench.sandbox.connection import Message, Place
from trufflebench.subjects.client import Client, describe_failure
from trufflebench.support.documents import json_object, suggest
from trufflebench.support.errors import ArmError

_PROTOCOL = "2025-06-18"
_MOST_PAGES_OF_TOOLS = 100


class McpServers:
    """One for each corpus, under the corpus's name."""

    def __init__(self, client: Client, tool: str) -> None:
        self._client, self._tool, self._ids = client, tool, itertools.count(1)

    def start(self, name: str, argv: list[str], place: Place, timeout: float) -> None:
        sandbox = self._client.sandbox
        if reason := sandbox.serve(name, argv, place):
            raise ArmError(f"the server could not start: {reason}")
        client_info = {"name": "trufflebench", "version": version("trufflebench")}
        greeting = {"protocolVersion": _PROTOCOL, "capabilities": {}, "clientInfo": client_info}
        self._result(name, "initialize", greeting, timeout)
        ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        sandbox.exchange([Message(name, ready)], timeout)
        if self._tool not in (offered := self._tools(name, timeout)):
            raise ArmError(f"the server has no tool {self._tool!r}. {suggest(self._tool, offered)}")

    def call_together(self, calls: Sequence[tuple[str, Any]], timeout: float) -> list[Execution]:
        """Each is a server's name and the arguments. Stdout is the text that a model would get."""
        messages = [
            self._request(name, "tools/call", {"name": self._tool, "arguments": arguments})
            for name, arguments in calls
        ]
        return list(map(_unwrapped, self._client.sandbox.exchange(messages, timeout)))

    def _tools(self, name: str, timeout: float) -> list[str]:
        tools: list[str] = []
        position: dict[str, Any] = {}
        for _ in range(_MOST_PAGES_OF_TOOLS):
            page = self._result(name, "tools/list", position, timeout)
            tools += [str(it.get("name")) for it in page.get("tools") or () if isinstance(it, dict)]
            if not page.get("nextCursor"):
                break
            position = {"cursor": page["nextCursor"]}
        return tools

    def _result(self, name: str, method: str, params: Any, timeout: float) -> dict[str, Any]:
        [ran] = self._client.sandbox.exchange([self._request(name, method, params)], timeout)
        call = self._client.keep(Call(**dict(ran), operation=method, budget=None, corpus=name))
        result = (json_object(call.stdout) or {}).get("result")
        if call.ending == "timeout":
            said = " ".join(call.stderr.decode(errors="replace")[-300:].split()) or "nothing"
            raise ArmError(f"{describe_failure(call)} (raise warmup_seconds). It printed: {said}")
        if not isinstance(result, dict):
            raise ArmError(describe_failure(call))
        return result

    def _request(self, name: str, method: str, params: Any) -> Message:
        body = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        return Message(name, body)


def _unwrapped(ran: Execution) -> Execution:
    """An error reads as a command's would: status 2, with its text on stderr."""
    if ran.ending != "exited":
        return ran
    response = json_object(ran.stdout) or {}
    result = response.get("result")
    if not isinstance(result, dict):
        error = json.dumps(response.get("error", response)).encode()
        return ran.model_copy(update={"return_code": 2, "stdout": b"", "stderr": error})
    content = result.get("content")
    text = "\n".join(map(_text_of, content if isinstance(content, list) else [content or result]))
    if not content and result.get("structuredContent") is not None:
        text = json.dumps(result["structuredContent"], ensure_ascii=False)
    encoded = text.encode(errors="backslashreplace")
    if result.get("isError"):
        return ran.model_copy(update={"return_code": 2, "stdout": b"", "stderr": encoded})
    return ran.model_copy(update={"stdout": encoded})


def _text_of(block: Any) -> str:
    """A block that is not text, such as a link, is kept as JSON, or it would pass for a miss."""
    is_text = isinstance(block, dict) and isinstance(block.get("text"), str)
    return block["text"] if is_text else json.dumps(block, ensure_ascii=False)
