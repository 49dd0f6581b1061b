"""Runs in the agent's container: starts Codex, and prints what it does as events."""

import json
import os
import queue
import re
import shlex
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

_HOME = Path("/root/.codex")
_POLL_SECONDS = 0.02
_FEATURES_OFF = (
    # These call OpenAI, or install or update something.
    *("api_key_model_discovery", "apps", "browser_use", "computer_use", "daemon_auto_start"),
    *("daemon_updates", "image_generation", "plugins", "remote_plugin", "tool_suggest"),
    "skill_mcp_dependency_install",
    # These would spend a call, wait for ever, or look for files that only the sandbox has.
    *("goals", "shell_snapshot", "unbounded_connection_retries", "view_image"),
)
_CONFIG = {
    "check_for_update_on_startup": False,
    "web_search": "disabled",
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    "otel": dict.fromkeys(("exporter", "trace_exporter", "metrics_exporter"), "none"),
    "features": dict.fromkeys(_FEATURES_OFF, False),
    "agents": {"enabled": False},  # a sub-agent would not know of the budget
    "skills": {"include_instructions": False, "bundled": {"enabled": False}},
    "sandbox_mode": "danger-full-access",  # its own sandbox cannot start in a container
    "include_permissions_instructions": False,  # which would promise a network
    "model_provider": "trufflebench",
    # It would cut the middle out of a long output, whose lines would still count as seen.
    "tool_output_token_limit": 1_000_000,
}
# Codex starts each command as `SHELL -lc COMMAND`, and the model may choose the shell.
_SHELLS = ("/bin/bash", "/bin/sh")
_BUDGETED_SHELL = """\
#!/bin/dash
for command; do :; done
[ "$PWD" = {root} ] || command="cd '$PWD' || exit; $command"
exec /bin/dash /trufflebench/bin/run "$command"
"""
_FILTERED = re.compile("content_filter|usage polic")  # Codex gives these no cause of their own
_USAGE_NAMES = {
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "cached_tokens": "cached_input_tokens",
    "cache_write_tokens": "cache_write_input_tokens",
    "reasoning_tokens": "reasoning_output_tokens",
}


def emit(type: str, **fields: Any) -> None:
    print(json.dumps({"type": type, **fields}), flush=True)


class Session:
    """Follows Codex's session file. Its stdout has the tokens only after a turn that succeeds."""

    def __init__(self) -> None:
        self._read_bytes, self._texts, self._has_replied = 0, list[str](), False
        self.has_ended = False

    def catch_up(self) -> None:
        for path in _HOME.glob("sessions/**/*.jsonl"):  # there is one
            with path.open("rb") as file:
                file.seek(self._read_bytes)
                while (line := file.readline()).endswith(b"\n"):
                    self._read_bytes += len(line)
                    self.add(json.loads(line))

    def add(self, record: Mapping[str, Any]) -> None:
        item = record["payload"]
        kind = item.get("type", "")
        if record["type"] == "token_usage_record":
            self._end_turn({ours: item["usage"][its] for ours, its in _USAGE_NAMES.items()})
        elif kind == "task_complete" or kind.endswith("_call_output"):
            if self._has_replied:  # and the endpoint gave no count
                self._end_turn(None)
            if kind == "task_complete":
                self._end(item)
        elif record["type"] == "response_item":
            if item.get("role") == "assistant":
                self._texts += [part.get("text", "") for part in item["content"]]
                self._has_replied = True
            self._has_replied |= kind.endswith("_call")

    def _end_turn(self, usage: dict[str, int] | None) -> None:
        emit("turn", text="\n".join(self._texts) or None, usage=usage)
        self._texts, self._has_replied = [], False

    def _end(self, task: Mapping[str, Any]) -> None:
        self.has_ended = True
        if not (error := task.get("error")):
            return emit("answer", text=task["last_agent_message"] or "")
        cause = json.dumps(error.get("codex_error_info"))
        is_filtered = "policy" in cause or _FILTERED.search(error["message"])
        outcome = "refused" if is_filtered else "endpoint_error"
        if "context_window_exceeded" in cause or "max_output_tokens" in error["message"]:
            outcome = "token_limit"
        return emit("failure", outcome=outcome, reason=error["message"])


def _overrides(table: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _overrides(value, f"{prefix}{key}.")
        else:
            yield f"--config={prefix}{key}={json.dumps(value, ensure_ascii=False)}"


def _command(settings: Mapping[str, Any]) -> list[str]:
    from codex_cli_bin import bundled_codex_path  # type: ignore[import-not-found]

    address = settings["base_url"] or os.environ.get("OPENAI_BASE_URL")
    provider = {
        "name": "trufflebench",
        "base_url": address or "https://api.openai.com/v1",
        "wire_api": "responses",
        "request_max_retries": 0,  # Codex makes these in silence, and reports the next kind
        "stream_max_retries": settings["retries"],
    } | ({"env_key": settings["key_variable"]} if settings["key_variable"] else {})
    return [
        *(str(bundled_codex_path()), "exec", "--json", "--strict-config", "--skip-git-repo-check"),
        *_overrides(_CONFIG | {"model_providers": {"trufflebench": provider}}),
        *_overrides(settings["parameters"]),
        *(f"--model={settings['model']}", "-"),
    ]


def _forward(lines: IO[bytes], events: queue.Queue[Any]) -> None:
    for line in lines:
        with suppress(ValueError):
            events.put(json.loads(line))
    events.put(None)


def main() -> int:
    settings = json.loads(Path("/trufflebench/settings.json").read_bytes())
    for folder in (_HOME, Path(settings["root"])):
        folder.mkdir(parents=True, exist_ok=True)
    for shell in map(Path, _SHELLS):
        shell.unlink()
        shell.write_text(_BUDGETED_SHELL.format(root=shlex.quote(settings["root"])))
        shell.chmod(0o755)
    environment = os.environ | {"CODEX_HOME": str(_HOME)}
    codex = subprocess.Popen(
        _command(settings), cwd=settings["root"], env=environment, stdout=subprocess.PIPE
    )
    session, events = Session(), queue.Queue[Any]()
    threading.Thread(target=_forward, args=[codex.stdout, events], daemon=True).start()
    while not session.has_ended:
        try:
            event = events.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            event = {}
        session.catch_up()
        if event is None:
            code = codex.wait()
            return 0 if session.has_ended else 128 - code if code < 0 else code or 1
        if event.get("type") == "error":
            emit("retry", reason=event["message"])
        elif event.get("item", {}).get("type") == "error":
            print(event["item"]["message"], file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
