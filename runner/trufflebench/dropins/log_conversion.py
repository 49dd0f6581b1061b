"""Turning a ledger's log into the events of a version-2 trace."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt

from trufflebench.subjects.trufflepig.trace import fits_a_trace
from trufflebench.support.documents import json_object, parse_json, read_bytes, validate
from trufflebench.support.errors import InputError
from trufflebench.support.fields import Count, OpenTable
from trufflebench.tasks.version_2 import VERSIONS
from trufflebench.workloads.trials.budget.ledger import INTERRUPTED, REFUSALS, Command


class _LoggedCall(OpenTable):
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


def trace_of_log(log: Path, task: str, solver_arm: str, retrieval_arm: str) -> dict[str, Any]:
    trial = {"task_id": task, "solver_arm": solver_arm, "retrieval_arm": retrieval_arm}
    return {**VERSIONS, "trials": [{**trial, "events": trace_events(log)}]}


def trace_events(log: Path) -> list[dict[str, Any]]:
    """One event for each call that was charged. It holds only what the caller was given."""
    return [_event(call, log) for call in _charged_calls(log)]


def _charged_calls(log: Path) -> list[_LoggedCall]:
    """The calls in order, less the refused ones. A log with lines missing is an error."""
    calls: dict[int, _LoggedCall] = {}
    last = 0
    for place, call in _records(log):
        # If a wrapper is killed after logging a call, the next one logs that call again.
        may_repeat = call.status == INTERRUPTED or call.status in REFUSALS
        if call.sequence != last + 1 and not (may_repeat and call.sequence == last):
            raise InputError(
                f"{place}: sequence: is {call.sequence}, not {last + 1}. "
                "Give the whole log of one trial."
            )
        last = call.sequence
        if call.status not in REFUSALS:
            calls[last] = call
    return list(calls.values())


def _records(log: Path) -> Iterator[tuple[Path, _LoggedCall]]:
    torn: InputError | None = None
    for number, line in enumerate(read_bytes(log).splitlines(), start=1):
        if not line.strip():
            continue
        place = Path(f"{log}:{number}")
        try:
            data = parse_json(place, line)
        except InputError as error:
            torn = torn or error
            continue
        call = validate(_LoggedCall, data, place)
        if torn and call.status != INTERRUPTED:  # the ledger logs one after a torn line
            raise torn
        torn = None
        yield place, call
    if torn:
        raise torn


def _event(call: _LoggedCall, log: Path) -> dict[str, Any]:
    try:
        stdout = call.delivered_stdout
    except ValueError as error:
        raise InputError(
            f"{log}: call {call.sequence}: stdout_b64: is not base64. Restore the log."
        ) from error
    event = {
        "sequence": call.sequence,
        "command": call.command,
        "status": call.status,
        "complete_delivery": call.complete_delivery,
        "usage": {
            "tool_calls": 1,
            "stdout_bytes": call.delivered_stdout_bytes,
            "stderr_bytes": call.delivered_stderr_bytes,
            "elapsed_seconds": call.elapsed_seconds,
            "delivered_emitted_tokens": call.delivered_emitted_tokens,
            "observed_emitted_tokens": call.observed_emitted_tokens,
            "tokenizer": call.tokenizer,
            "token_cost_censored": call.token_cost_censored,
        },
    }
    if (reply := json_object(stdout)) and (operation := _operation(reply, call.command)):
        answered = {"operation": operation, **event, "response": reply}
        if fits_a_trace(answered):
            return answered
    return {"operation": "command", **event, "response": {}}


def _operation(reply: dict[str, Any], command: Command | None) -> str | None:
    """By the reply's shape, since a launcher or a shell can hide the verb."""
    if "hits" in reply:
        words = command.split() if isinstance(command, str) else command or []
        return next((word for word in words if word in ("search", "more")), "search")
    return "show" if "lines" in reply else "ctx" if "relationships" in reply else None
