"""`workspace-replay` and `navigation-replay`: the navigation workload, with upstream's report."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from trufflebench.dropins import inputs
from trufflebench.dropins.caller import CallersSubject, CallLog, single_root_subject
from trufflebench.dropins.daemons import DaemonWatch
from trufflebench.sandbox.local import local_sandbox
from trufflebench.scoring.replies import Excerpt, Exchange, Page, Relations
from trufflebench.scoring.usage import Usage
from trufflebench.sources.downloads import sha256_of
from trufflebench.subjects.client import Client
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.subjects.trufflepig.command_line import words
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.support import progress
from trufflebench.support.documents import json_object
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.task import Task
from trufflebench.tasks.version_1 import SINGLE_ROOT
from trufflebench.workloads.attempts import MOST_ATTEMPTS, attempt_each
from trufflebench.workloads.navigation.grading import (
    navigation_row,
    navigation_warnings,
    summarize_navigation,
)
from trufflebench.workloads.navigation.navigator import (
    MOST_CALLS,
    MOST_PAGES,
    REPLY_BUDGET,
    Navigator,
)
from trufflebench.workloads.navigation.summary import NAVIGATION_LABEL
from trufflebench.workloads.navigation.workload import navigate

_WORKSPACE_WORKFLOW = "workspace-navigation-v1"
_ROOT_WORKFLOW = "navigation-v1"
_LABEL_SCOPE = "Labels steer every call, so this is a best case and not what an agent would do."
_SNAPSHOT_SCOPE = "Only the labelled files are fingerprinted. Any other may have changed."

_IDENTITY_KEYS = (
    *("member", "repository", "owner_root", "path", "file", "revision", "start", "end"),
    *("line", "lines", "start_line", "end_line", "handle", "member_rank"),
)
# The graded fields of an outcome, as they are for a task whose files changed.
_VOID = {
    "metadata_discovered": 0,
    "source_evidenced": 0,
    "context_satisfied": False,
    "status": "invalid_snapshot",
    "stop_reason": "labeled_source_changed",
    "tokens_to_first_evidence": None,
    "tokens_to_complete_evidence": None,
    "evidence_cost_censored": True,
}


class Replayed(NamedTuple):
    report: dict[str, Any]
    failure: str | None  # why upstream's script would have ended with exit 1


def replay_workspace(
    *,
    binary: str,
    workspace: Path,
    root: Path,
    manifest: Path,
    cache: str | None,
    no_daemon: bool,
    warmup_seconds: float,
) -> Replayed:
    binary, space = inputs.executable(binary, "--binary"), inputs.read_workspace(workspace, root)
    frozen = inputs.read_frozen_tasks(manifest.expanduser(), space)
    real_cache = inputs.canonical(cache) if cache else None
    watch = DaemonWatch(sha256_of(Path(binary)), real_cache, space.file)
    if not no_daemon:
        watch.refuse_foreign()
    tokenizer = inputs.optional_tokenizer()

    def argv(verb: str, argument: str, corpus: str, budget: int) -> list[str]:
        return [
            *(binary, "--workspace", str(space.file), "--root", str(space.roots[corpus])),
            *("--json", "--budget", str(budget)),
            *(("--cache", cache) if cache else ()),
            *(("--no-daemon",) if no_daemon else ()),
            *words(verb, argument),
        ]

    patience = 0 if no_daemon else warmup_seconds
    seen_roots, log = {name: str(it) for name, it in space.roots.items()}, CallLog()
    parser = ReplyParser(seen_roots, space.lanes, must_name_root=True)
    with local_sandbox(os.environ, None) as sandbox:
        client = Client(sandbox, log)
        subject = CallersSubject(client, argv, parser, space.roots, space.home, patience)
        records = _replay(subject, log, frozen, tokenizer)
        daemons = [] if no_daemon else watch.after_calls(log.warn)
    report = _report(_WORKSPACE_WORKFLOW, records, watch.binary_sha256, log)
    unrun = [record for record in records if not record["events"]]
    return Replayed(
        report | {"snapshot_scope": _SNAPSHOT_SCOPE, "daemons": daemons}, _first_void(unrun)
    )


def replay_root(program: str, manifest: Path) -> Replayed:
    binary = inputs.executable(program, "--trufflepig")
    frozen = inputs.read_frozen_tasks(manifest)
    sha256, tokenizer, log = sha256_of(Path(binary)), inputs.optional_tokenizer(), CallLog()
    with single_root_subject(binary, frozen.roots[SINGLE_ROOT], log, ["--no-workspace"]) as subject:
        records = _replay(subject, log, frozen, tokenizer)
    return Replayed(_report(_ROOT_WORKFLOW, records, sha256, log), _first_void(records))


def _replay(
    subject: CallersSubject, log: CallLog, frozen: inputs.FrozenTasks, tokenizer: Tokenizer | None
) -> list[dict[str, Any]]:
    navigators = {}

    def navigator_for(task: Task) -> Navigator:
        return Navigator(task, DEFAULT_ADAPTER.queries(task), frozen.by_sha256, tokenizer)

    def objection(search: Exchange) -> str | None:
        """The last try is graded even if it was not ready, and its event says so."""
        return None if log.stamp.attempt == MOST_ATTEMPTS else subject.still_loading(search)

    def policy(task: Task, _: Mapping[str, bytes]) -> str | None:
        navigators[task.id] = navigator_for(task)
        return navigate(subject, navigators[task.id], subject.home, objection)

    with progress.step(NAVIGATION_LABEL.capitalize()) as step:
        attempt_each(subject, frozen.tasks, policy, step)

    records, rows = [], []
    for task, written in zip(frozen.tasks, frozen.written["tasks"], strict=True):
        navigator, attempts = navigators.get(task.id), log.attempts[task.id]
        navigator, stale = navigator or navigator_for(task), attempts[-1].end.snapshot_error
        events = list(_event_records(navigator))
        if stale:
            log.warn(f"task {task.id} earns nothing: {stale}")
        else:
            rows.append(navigation_row(navigator, len(attempts)))
        if unready := next(filter(None, (event["unready"] for event in events)), None):
            log.warn(f"task {task.id} is graded on a search that was not ready: {unready}")
        labels = written["expected" if task.allows_new_files else "relevant"]
        outcome = _outcome_record(navigator, labels, len(attempts), stale)
        record = _task_record(task, written, frozen)
        records.append({"task": record, "events": events, "outcome": outcome})
    for warning in navigation_warnings(summarize_navigation(rows), DEFAULT_ADAPTER.decline_rules):
        log.warn(warning)
    return records


def _task_record(task: Task, written: dict[str, Any], frozen: inputs.FrozenTasks) -> dict[str, Any]:
    record = written | _heading("task", task)
    if not task.allows_new_files:
        return record | {
            "workflow_version": _ROOT_WORKFLOW,
            "snapshot": frozen.written["snapshot"],
            "requires_ctx": task.requires_ctx,
        }
    files = [{"member": it.corpus, "path": it.path, "sha256": it.sha256} for it in task.labels]
    return record | {
        "workflow_version": _WORKSPACE_WORKFLOW,
        "snapshot": {"kind": "sha256-labeled-files", "files": files},
    }


def _report(
    workflow: str, records: list[dict[str, Any]], binary_sha256: str, log: CallLog
) -> dict[str, Any]:
    return {
        "schema_version": 1,
        "workflow_version": workflow,
        "label": NAVIGATION_LABEL,
        "budget_tokens": REPLY_BUDGET,
        "maximum_pages": MOST_PAGES,
        "maximum_calls": MOST_CALLS,
        "label_scope": _LABEL_SCOPE,
        "binary_sha256": binary_sha256,
        "warnings": log.warnings,
        "records": records,
    }


def _first_void(records: list[dict[str, Any]]) -> str | None:
    errors = (record["outcome"]["snapshot_error"] for record in records)
    return inputs.changed_in_mid_run(next(filter(None, errors), None))


def _heading(record_type: str, task: Task) -> dict[str, Any]:
    return {"schema_version": 1, "record_type": record_type, "task_id": task.id}


def usage_record(usage: Usage) -> dict[str, Any]:
    """Without a tokenizer there is no token count, and the cost is censored."""
    return {
        "schema_version": 1,
        "record_type": "usage",
        **usage.model_dump(include={"tool_calls", "stdout_bytes", "stderr_bytes"}),
        "elapsed_seconds": usage.latency_seconds,
        "output_tokens": usage.emitted_tokens if usage.tokenizer else None,
        "tokenizer": usage.tokenizer,
        "token_cost_censored": usage.token_cost_censored or not usage.tokenizer,
        "input_tokens": None,
    }


def _event_records(navigator: Navigator) -> Iterator[dict[str, Any]]:
    listed: dict[int, dict[str, Any]] = {}  # by the identity of each parsed hit
    for sequence, turn in enumerate(navigator.turns, start=1):
        call, body = turn.call, json_object(turn.call.stdout) or {}
        identities, ranks = [], turn.ranks
        if isinstance(turn.reply, Page):
            identities = [_identity(hit) for hit in body["hits"]]
            listed |= zip(map(id, turn.reply.hits), identities, strict=True)
        elif turn.lead:
            identities, ranks = [listed[id(turn.lead.hit)]], [turn.lead.rank]
        yield {
            **_heading("event", navigator.task),
            "sequence": sequence,
            "operation": call.operation,
            "status": turn.status,
            "complete_delivery": call.ending == "exited",
            "usage": usage_record(turn.usage),
            "identities": identities,
            "original_ranks": ranks,
            "coverage": body.get("coverage"),
            "truncated": body.get("truncated"),
            "argument": call.argument,
            "scope": body.get("scope"),
            "revision": turn.reply.revision
            if isinstance(turn.reply, Excerpt | Relations)
            else None,
            "unready": turn.exchange.readiness.fallback
            if call.operation == "search" and turn.reply
            else None,
        }


def _outcome_record(
    navigator: Navigator, written_labels: list[Any], attempts: int, snapshot_error: str | None
) -> dict[str, Any]:
    """A task whose files changed keeps what it spent, and earns nothing."""
    row = navigation_row(navigator, attempts)
    outcome = {
        **_heading("outcome", navigator.task),
        **row.model_dump(include=_VOID.keys() | {"relevant_total", "attempts"}),
        "usage": usage_record(navigator.usage),
        "missed_evidence": [
            written
            for written, label in zip(written_labels, navigator.task.labels, strict=True)
            if snapshot_error or not navigator.evidence.is_covered(label)
        ],
        "snapshot_error": snapshot_error,
    }
    return outcome | _VOID if snapshot_error else outcome


def _identity(hit: Any) -> dict[str, Any]:
    return {key: hit[key] for key in _IDENTITY_KEYS if key in hit} if isinstance(hit, dict) else {}
