"""`workspace-replay` and `navigation-replay`: the navigation workload, with upstream's report."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from trufflebench.dropins import inputs
from trufflebench.dropins.call_log import CallLog
from trufflebench.dropins.caller import CallersSubject, single_root_subject
from trufflebench.dropins.daemons import DaemonWatch
from trufflebench.dropins.navigation_records import event_records, heading, outcome_record
from trufflebench.sandbox.local import local_sandbox
from trufflebench.scoring.replies import Exchange
from trufflebench.sources.downloads import sha256_of
from trufflebench.subjects.client import Client
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.subjects.trufflepig.command_line import words
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.support import progress
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.task import Task
from trufflebench.tasks.version_1 import SINGLE_ROOT
from trufflebench.workloads.attempts import MOST_ATTEMPTS, attempt_each
from trufflebench.workloads.navigation.capture import navigate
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

_WORKSPACE_WORKFLOW = "workspace-navigation-v1"
_ROOT_WORKFLOW = "navigation-v1"
_LABEL_SCOPE = "Labels steer every call, so this is a best case and not what an agent would do."
_SNAPSHOT_SCOPE = "Only the labelled files are fingerprinted. Any other may have changed."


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
        events = list(event_records(navigator))
        if stale:
            log.warn(f"task {task.id} earns nothing: {stale}")
        else:
            rows.append(navigation_row(navigator, len(attempts)))
        if unready := next(filter(None, (event["unready"] for event in events)), None):
            log.warn(f"task {task.id} is graded on a search that was not ready: {unready}")
        labels = written["expected" if task.allows_new_files else "relevant"]
        outcome = outcome_record(navigator, labels, len(attempts), stale)
        record = _task_record(task, written, frozen)
        records.append({"task": record, "events": events, "outcome": outcome})
    for warning in navigation_warnings(summarize_navigation(rows), DEFAULT_ADAPTER.decline_rules):
        log.warn(warning)
    return records


def _task_record(task: Task, written: dict[str, Any], frozen: inputs.FrozenTasks) -> dict[str, Any]:
    record = written | heading("task", task)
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
