"""The version-2 trace: what solvers called in their trials, and what came back."""

import io
import json
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import IO, Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, Field

from trufflebench.subjects.trufflepig.replies import RawShow
from trufflebench.support.documents import Model, quoted, suggest, validate
from trufflebench.support.errors import InputError
from trufflebench.support.fields import Count, OpenTable, Text
from trufflebench.support.json_stream import JsonStream
from trufflebench.support.saved import open_file

_SPOOL_IN_MEMORY_BYTES = 16 << 20
_SUCCESS = (None, "ok", "success")
_INTERRUPTED = "interrupted"
# What an event may say of its call: the words of trial-tool, of run-retrieval and of navigation.
_STATUSES = (
    *("ok", "success", "error", "timeout", "truncated", "output_limit", "tokenizer_error"),
    *("command_error", _INTERRUPTED, "crashed", "invalid_response", "budget_exceeded"),
    *("maximum_tool_calls", "maximum_emitted_tokens", "task_timeout_seconds"),
    *("unavailable", "incomplete"),
)
_TOKEN_KEYS = ("delivered_emitted_tokens", "emitted_tokens", "output_tokens")


def _check_absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f"{path!r} is relative. Give the absolute path that the subject saw.")
    return path.rstrip("/")


# Hits stay unparsed, since parsing is slow and most of them name no labelled file.
RawHits = list[dict[str, Any]]
Roots = dict[str, Annotated[Text, AfterValidator(_check_absolute)]]


class TraceHeader(OpenTable):
    schema_version: Literal[2]
    workflow_version: Literal["gpu-navigation-v1"]
    # Upstream lacks these: where the subject saw each corpus, and arms beyond the manifest's.
    roots: Roots = {}
    solver_arms: list[Text] = []
    retrieval_arms: list[Text] = []


class TrialHeader(OpenTable):
    task_id: Text
    solver_arm: Text
    retrieval_arm: Text
    roots: Roots = {}


class ReportedUsage(OpenTable):
    tool_calls: Count | None = None
    stdout_bytes: Count | None = None
    stderr_bytes: Count | None = None
    elapsed_seconds: float | None = Field(None, ge=0, lt=2**53, allow_inf_nan=False)
    tokens: Count | None = Field(None, validation_alias=AliasChoices(*_TOKEN_KEYS))
    input_tokens: Count | None = None
    tokenizer: str | None = None
    token_cost_censored: bool | None = None


class _Envelope(OpenTable):
    operation: str | None = None
    delivered: bool | None = Field(
        None, validation_alias=AliasChoices("complete_delivery", "complete")
    )
    usage: ReportedUsage | None = None


@dataclass(frozen=True, slots=True)
class TraceEvent:
    usage: ReportedUsage
    reply: RawHits | RawShow | None  # only if it was whole and successful
    states_delivery: bool


@dataclass(frozen=True)
class Trial:
    place: str
    header: TrialHeader
    events: Iterator[TraceEvent]  # to be read once, and before the next trial's


@dataclass(frozen=True)
class Trace:
    path: Path
    header: TraceHeader
    trials: list[Trial]


@contextmanager
def open_trace(path: Path, text: str | None = None) -> Iterator[Trace]:
    """The trace in the file, or the one in `text` that was made from it.

    Events go to a temporary file first. They may not fit in memory, and may come before the
    header keys that are needed to read them.
    """
    with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES) as spool:
        with open_file(path) if text is None else io.BytesIO(text.encode()) as file:
            trace = _read_trace(JsonStream(path, file), spool, path)
        yield trace


def read_event(data: Any, path: Path, place: str) -> TraceEvent:
    """`place` names the event in messages."""
    envelope = _validate_at(_Envelope, data, path, place)
    _check_status(data, path, place)
    _check_seconds(data, path, place)
    states_delivery = "delivered" in envelope.model_fields_set
    body, reply = data.get("response", data), None
    whole = envelope.delivered or not states_delivery
    if whole and isinstance(body, dict) and _succeeded(data) and _succeeded(body):
        operation = envelope.operation or body.get("operation") or "search"
        reply = _read_body(operation, body, path, place if body is data else f"{place}.response")
    usage = envelope.usage
    if usage is None and not data.keys().isdisjoint(_TOKEN_KEYS):  # as `run-retrieval` writes them
        usage = _validate_at(ReportedUsage, data, path, place)
    return TraceEvent(usage or ReportedUsage(), reply, states_delivery)


def _check_status(event: dict[str, Any], path: Path, place: str) -> None:
    """A misspelt status would fail a good call, and a misspelt key would pass a failed one."""
    if "status" not in event:
        for key, value in event.items():
            if value in _STATUSES and get_close_matches(key.lower(), ["status"], cutoff=0.8):
                raise InputError(f"{path}: {place}.{key}: is no field. Did you mean 'status'?")
    status, response = event.get("status"), event.get("response")
    if status is None or status in _STATUSES:
        return
    # A subject has words of its own for failures, and an event may repeat the one in its reply.
    if event.get("error") or (isinstance(response, dict) and response.get("status") == status):
        return
    fix = suggest(str(status), _STATUSES)
    raise InputError(f"{path}: {place}.status: {quoted(status)} is no status of a call. {fix}")


def _check_seconds(event: dict[str, Any], path: Path, place: str) -> None:
    """Null would count as 0, and pass any time limit. Only a killed wrapper has no time to give."""
    if event.get("status") == _INTERRUPTED:
        return
    usage = event.get("usage")
    table, field = (event, place) if usage is None else (usage, f"{place}.usage")
    if table.get("elapsed_seconds", 0) is None:
        raise InputError(f"{path}: {field}.elapsed_seconds: is null. Give the call's seconds.")


def _succeeded(table: dict[str, Any]) -> bool:
    return table.get("status") in _SUCCESS and not (table.get("error") or table.get("return_code"))


def _read_body(
    operation: Any, body: dict[str, Any], path: Path, place: str
) -> RawHits | RawShow | None:
    if operation in ("search", "more") and body.get("hits") is not None:
        return _objects(body["hits"], path, f"{place}.hits")
    if operation == "show" and body.get("lines") is not None:
        _objects(body["lines"], path, f"{place}.lines")
        shown = RawShow.model_validate(body)
        if not (shown.path or shown.file or shown.uri):
            raise InputError(f"{path}: {place}.path: is missing. Name the file that was shown.")
        return shown
    return None


def _objects(entries: Any, path: Path, place: str) -> list[dict[str, Any]]:
    if not isinstance(entries, list):
        raise _wrong_kind(path, place, "a list", entries)
    for index, entry in enumerate(entries):
        if not isinstance(entry, dict):
            raise _wrong_kind(path, f"{place}[{index}]", "an object", entry)
    return entries


def _read_trace(stream: JsonStream, spool: IO[bytes], path: Path) -> Trace:
    if stream.peek() != "{":
        raise _wrong_kind(path, "the top level", "an object", stream.value())
    header, trials = {}, []
    for key in stream.keys():  # noqa: SIM118 - a stream, not a dict
        if key != "trials":
            header[key] = stream.value()
        elif stream.peek() == "[":
            trials = [_read_trial(stream, spool, path, f"trials[{n}]") for n in stream.entries()]
        else:
            raise _wrong_kind(path, key, "a list", stream.value())
    if header.get("record_type") == "trial_tool_call":
        raise InputError(f"{path}: is a log of trial-tool, not a trace. Pass --from-log.")
    stream.expect_end()
    return Trace(path, validate(TraceHeader, header, path), trials)


def _read_trial(stream: JsonStream, spool: IO[bytes], path: Path, place: str) -> Trial:
    if stream.peek() != "{":
        raise _wrong_kind(path, place, "an object", stream.value())
    header, offset, count = {}, spool.tell(), None
    for key in stream.keys():  # noqa: SIM118 - a stream, not a dict
        if key != "events":
            header[key] = stream.value()
        elif stream.peek() == "[":
            count = sum(_spool(stream.value(), spool, path, place) for _ in stream.entries())
        else:
            raise _wrong_kind(path, f"{place}.events", "a list", stream.value())
    valid = _validate_at(TrialHeader, header, path, place)
    if count is None:
        raise InputError(f"{path}: {place}.events: is missing. Add it, as [] if there are none.")
    return Trial(place, valid, _unspool(spool, offset, count, path, place))


def _spool(event: Any, spool: IO[bytes], path: Path, place: str) -> int:
    try:
        pickle.dump(event, spool)
    except RecursionError as error:
        raise InputError(f"{path}: {place}.events: is nested too deeply. Flatten it.") from error
    return 1


def _unspool(
    spool: IO[bytes], offset: int, count: int, path: Path, place: str
) -> Iterator[TraceEvent]:
    spool.seek(offset)
    for index in range(count):
        yield read_event(pickle.load(spool), path, f"{place}.events[{index}]")


def _validate_at(model: type[Model], data: Any, path: Path, place: str) -> Model:
    if not isinstance(data, dict):
        raise _wrong_kind(path, place, "an object", data)
    try:
        return validate(model, data, path)
    except InputError as error:  # its message names the field, but not the enclosing entry
        raise InputError(error.problems[0].replace(f"{path}: ", f"{path}: {place}.", 1)) from None


def _wrong_kind(path: Path, place: str, expected: str, found: Any) -> InputError:
    return InputError(f"{path}: {place}: should be {expected}, not {quoted(found)}.")


def fits_a_trace(event: dict[str, Any]) -> bool:
    """A subject may print anything, and a trace that holds its reply must still open."""
    try:
        read_event(event, Path(), "")
        json.dumps(event, allow_nan=False)
    except (InputError, ValueError):
        return False
    return True
