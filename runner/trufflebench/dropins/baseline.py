"""`baseline-replay`: one ripgrep search against one trufflepig search, over a frozen root."""

import base64
import io
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import zip_longest
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from trufflebench.dropins import inputs
from trufflebench.dropins.caller import CallLog, single_root_subject
from trufflebench.dropins.navigation import Replayed
from trufflebench.record.events import Call
from trufflebench.sandbox.local import local_sandbox
from trufflebench.scoring.evidence import span_of_hit
from trufflebench.scoring.ranking import recall_at
from trufflebench.scoring.replies import Failure, Page
from trufflebench.subjects.client import Client, describe_failure
from trufflebench.subjects.subject import HIT_LIMIT, Subject
from trufflebench.subjects.trufflepig.queries import sent_queries
from trufflebench.support import progress
from trufflebench.support.documents import json_object, validate
from trufflebench.support.errors import InputError
from trufflebench.support.fields import OpenTable, Text
from trufflebench.tasks.labelled import snapshot_error
from trufflebench.tasks.task import Span, Task
from trufflebench.tasks.version_1 import SINGLE_ROOT
from trufflebench.workloads.navigation.navigator import CALL_SECONDS

_SEARCH_BUDGET = 10_000
_LINES_AROUND = 5
_LABEL_SCOPE = "Labels are not exhaustive, and the ripgrep patterns were written knowing them."


class _Pattern(OpenTable):
    pattern: Text
    literal: bool = True


class _Task(OpenTable):
    language: Text
    intent: Text
    baseline: _Pattern


class _Tasks(OpenTable):
    tasks: list[_Task]


class Found(NamedTuple):
    path: str | None  # None if the hit names no file of the root
    span: Span | None


class _Searched(NamedTuple):
    call: Call
    hits: list[Found]
    fields: dict[str, Any]
    written: Sequence[Any] = ()  # the hits as the engine gave them


def replay_baseline(program: str | None, manifest: Path) -> Replayed:
    binary = program and inputs.executable(program, "--trufflepig")
    frozen = inputs.read_frozen_tasks(manifest)
    described = validate(_Tasks, frozen.written, manifest).tasks
    if not (rg := shutil.which("rg")):
        raise InputError("there is no rg on PATH. Install ripgrep.")
    rg, root = os.path.abspath(rg), frozen.roots[SINGLE_ROOT]
    sources = {it.path: frozen.by_sha256[it.sha256] for it in sorted(frozen.tasks[0].frozen_files)}

    records, failure, log = [], None, CallLog()
    limit = ["--limit", str(HIT_LIMIT)]
    with (
        local_sandbox(os.environ, root) as in_root,
        single_root_subject(binary, root, log, (), limit) if binary else nullcontext() as subject,
    ):
        for task, about in zip(frozen.tasks, described, strict=True):
            stale = snapshot_error(task, frozen.roots)
            searches = {"rg_read": _ripgrep(Client(in_root, log), rg, about.baseline, sources)}
            if subject:
                searches["trufflepig"] = _trufflepig(subject, task, sources)
            stale = stale or snapshot_error(task, frozen.roots)
            failure = failure or inputs.changed_in_mid_run(stale)
            records += [_record(task, about, *search, stale) for search in searches.items()]

    report = {
        "schema_version": 1,
        "manifest": str(manifest),
        "label_scope": _LABEL_SCOPE,
        "aggregates": _totals(records, "{engine}"),
        "by_language": _totals(records, "{engine}:{language}"),
        "records": records,
    }
    return Replayed(report, failure)


def metrics(task: Task, hits: Sequence[Found]) -> dict[str, Any]:
    ranking, relevant = [hit.path for hit in hits], {label.path for label in task.labels}
    overlapped = sum(
        any(it.path == label.path and it.span and label.overlaps(it.span) for it in hits[:10])
        for label in task.labels
    )
    return {
        "file_recall_at_5": recall_at(5, ranking, relevant),
        "file_recall_at_10": recall_at(10, ranking, relevant),
        "span_recall_at_10": overlapped / len(task.labels),
        "miss": not overlapped,
    }


def _ripgrep(client: Client, rg: str, asked: _Pattern, sources: dict[str, bytes]) -> _Searched:
    argv = [rg, "--json", "--sort", "path", "--no-ignore", "--hidden"]
    argv += [*(("--fixed-strings",) if asked.literal else ()), "--", asked.pattern, *sources]
    call = client.run(argv, "rg", asked.pattern, _SEARCH_BUDGET, CALL_SECONDS)
    finished = call.return_code in (0, 1)  # 1: no match
    # Matches come in order, so the first ten are the same however much of a flood was cut off.
    matches = list(_matches(call.stdout)) if finished or call.ending == "output_limit" else []
    read = 0
    if matches:
        line, first = matches[0]
        lines = io.BytesIO(sources.get(first.path or "", b"")).readlines()
        read = sum(map(len, lines[max(0, line - 1 - _LINES_AROUND) : line + _LINES_AROUND]))
    fields = {
        "tool_calls": 2 if matches else 1,
        "truncated": len(matches) > HIT_LIMIT,
        "status": "ok" if finished else call.ending if call.return_code is None else "error",
        "read_source_bytes": read,
    }
    return _Searched(call, [hit for _, hit in matches[:HIT_LIMIT]], fields)


def _matches(output: bytes) -> Iterator[tuple[int, Found]]:
    """The line number and the place of each submatch."""
    for message in filter(None, map(json_object, output.split(b"\n"))):
        if message.get("type") == "match":
            match = message["data"]
            path = match["path"].get("text") or os.fsdecode(
                base64.b64decode(match["path"]["bytes"])
            )
            offset = match["absolute_offset"]
            for it in match["submatches"]:
                yield match["line_number"], Found(path, (offset + it["start"], offset + it["end"]))


def _trufflepig(subject: Subject, task: Task, sources: dict[str, bytes]) -> _Searched:
    search = subject.call(
        "search", sent_queries(task)[0], SINGLE_ROOT, _SEARCH_BUDGET, CALL_SECONDS
    )
    call, reply, hits = search.call, search.reply, []
    for hit in reply.hits if isinstance(reply, Page) else ():
        path = os.fsdecode(hit.location.path) if hit.location else None
        hits.append(Found(path, span_of_hit(hit, sources.get(path, b"")) if path else None))
    body = json_object(call.stdout) or {}
    fields = {
        "tool_calls": 1,
        "truncated": body.get("truncated"),
        "status": reply.status if isinstance(reply, Failure) else "ok",
        "coverage": body.get("coverage"),
        "exit_code": call.return_code,
    }
    return _Searched(call, hits, fields, body["hits"] if isinstance(reply, Page) else ())


def _record(
    task: Task, about: _Task, engine: str, searched: _Searched, stale: str | None
) -> dict[str, Any]:
    call, hits, fields, written = searched
    if fields["status"] != "ok":
        progress.log.warning("task %s: %s", task.id, describe_failure(call))
    scores = metrics(task, hits)
    return {
        "task_id": task.id,
        "language": about.language,
        "intent": about.intent,
        "engine": engine,
        "hits": [_hit_record(*pair) for pair in zip_longest(hits, written)],
        "search_seconds": call.seconds,
        "search_protocol_bytes": len(call.stdout),
        **fields,
        **({"status": "invalid_snapshot"} if stale else {}),
        "metrics": dict.fromkeys(scores) if stale else scores,
    }


def _hit_record(found: Found, written: Any) -> dict[str, Any]:
    start, end = found.span or (None, None)
    scored = {"path": found.path, "start": start, "end": end}
    return scored | written if isinstance(written, dict) else scored


def _totals(records: list[dict[str, Any]], key: str) -> dict[str, Any]:
    groups = defaultdict(list)
    for record in records:
        groups[key.format_map(record)].append(record)
    totals = {}
    for name, group in groups.items():
        scored = [it["metrics"] for it in group if it["status"] != "invalid_snapshot"]
        recalls = [it["span_recall_at_10"] for it in scored]
        totals[name] = {
            "tasks": len(group),
            "misses": sum(it["miss"] for it in scored),
            "mean_span_recall_at_10": fmean(recalls) if recalls else None,
            "non_ok": sum(it["status"] != "ok" for it in group),
        }
    return totals
