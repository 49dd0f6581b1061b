"""The file that `run-retrieval` writes for one arm, in upstream's format."""

import base64
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from trufflebench.dropins.caller import Attempt
from trufflebench.dropins.retrieval_arm import CallersArm
from trufflebench.record.events import AttemptEnd, Call
from trufflebench.scoring.evidence import Evidence
from trufflebench.scoring.replies import Excerpt, Exchange, location_of
from trufflebench.scoring.usage import Usage, limits_exceeded, total, usage_of
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.subjects.subject import PAGE_BUDGET, SHOW_BUDGET
from trufflebench.subjects.trufflepig.parser import SHAPES
from trufflebench.subjects.trufflepig.replies import RawReply, read_reply, reported_status
from trufflebench.support.documents import json_object
from trufflebench.support.tokens import TOKENIZER, Tokenizer
from trufflebench.tasks.labelled import LabelledFiles
from trufflebench.tasks.task import Manifest, Task
from trufflebench.tasks.version_2 import VERSIONS, written_label
from trufflebench.workloads.retrieval.grading import retrieval_warnings, summarize_retrieval
from trufflebench.workloads.retrieval.search_times import SearchTimes
from trufflebench.workloads.retrieval.summary import TaskRow
from trufflebench.workloads.retrieval.task_grading import TaskGrader, ungraded_row
from trufflebench.workloads.trials.solver_view import solver_view
from trufflebench.workloads.troubles import some_of

_PAGE_FIELDS = {
    *("file_recall_at_5", "file_recall_at_10", "page_complete"),
    *("has_next_page", "ranking", "reciprocal_rank", "search_seconds"),
}
_MEANS = ("mean_file_recall_at_5", "mean_file_recall_at_10")
_ADDED_TOTALS = {"graded_tasks", "mrr", "top_1", "mean_hits_emitted", "search_latency"}


class ArmRecords:
    """One arm's file. `labelled` must have been read before the arm made its calls."""

    def __init__(
        self, arm: CallersArm, manifest: Manifest, labelled: LabelledFiles, tokenizer: Tokenizer
    ) -> None:
        self._arm, self._manifest = arm, manifest
        self._labelled, self._tokenizer = labelled, tokenizer
        self._rows: list[TaskRow] = []
        self._usages: list[Usage] = []
        self._search_times = SearchTimes()

    def document(self) -> dict[str, Any]:
        arm, per_call = self._arm, self._manifest.limits.maximum_output_tokens_per_call
        records = [self._record(task) for task in self._manifest.tasks]
        return {
            "record_type": "gpu_navigation_retrieval_arm",
            **VERSIONS,
            "arm": arm.name,
            "binary": arm.binary,
            "binary_sha256": arm.binary_sha256,
            "workspace": str(arm.workspace.file),
            "cache": str(arm.cache),
            "page_budget_tokens": min(PAGE_BUDGET, per_call),
            "show_budget_tokens": min(SHOW_BUDGET, per_call),
            "summary": self._summarize(),
            "index_events": [self._event(call) for call in arm.log.index_calls],
            "records": records,
            "index_error": arm.index_error,
            "worker": arm.worker and arm.worker.model_dump(),
            "daemons": arm.daemons,
            "warnings": arm.log.warnings,
        }

    def _record(self, task: Task) -> dict[str, Any]:
        attempts = self._arm.log.attempts[task.id]
        calls, end = attempts[-1] if attempts else Attempt([], AttemptEnd())
        exchanges = [Exchange(call, self._arm.parser) for call in calls]
        stale = self._labelled.stale.get(task.id) or end.snapshot_error
        unready = end.unready or self._arm.lane_error
        usages = [usage_of(call, self._tokenizer) for call in calls]
        exceeded = limits_exceeded(usages, self._manifest.limits)
        if self._arm.index_error:
            row = ungraded_row(task, "unavailable", self._arm.index_error)
            exceeded.append("index_error")
        elif stale:
            row = ungraded_row(task, "invalid_snapshot", stale)
            exceeded.append("invalid_snapshot")
        elif unready:
            row = ungraded_row(task, "unavailable", unready)
        else:
            grader = TaskGrader(self._manifest.limits, self._labelled.by_sha256, self._tokenizer)
            row = grader.grade(task, exchanges, len(attempts))
            for earlier in attempts[:-1]:
                self._search_times.add_unready(Exchange(earlier.calls[0], self._arm.parser))
            self._search_times.add(exchanges[0])
        self._rows.append(row)
        self._usages += usages
        return {
            "record_type": "gpu_navigation_retrieval_task",
            "task_id": task.id,
            "corpus": task.corpus,
            "task": solver_view(self._manifest, task) | {"retrieval_arm": self._arm.name},
            "snapshot_valid": not stale,
            "snapshot_error": stale,
            "page": row.model_dump(include=_PAGE_FIELDS) | {"hits_emitted": row.hits_emitted or 0},
            "show_validation": self._show_validation(task, row, exchanges[1:]),
            "usage": _usage(usages),
            "limits_exceeded": exceeded,
            "status": "error" if row.status == "ok" and row.hits_without_text else row.status,
            "reason": row.reason,
            "unready": unready,
            "declined_by": row.declined_by,
            "events": [self._event(call) for call in calls],
            "retried_events": [self._event(call) for it in attempts[:-1] for call in it.calls],
        }

    def _show_validation(self, task: Task, row: TaskRow, shows: list[Exchange]) -> dict[str, Any]:
        graded = row.usage is not None
        missed = {(it.path, (it.start, it.end)) for it in row.missed_evidence}
        grade = {
            "source_evidenced": row.source_evidenced or 0,
            "relevant_total": row.relevant_total,
            "status": ("incomplete" if missed else "complete") if graded else row.status,
            "missed_evidence": [
                written_label(label)
                for label in task.labels
                if not graded or (label.path, label.span) in missed
            ],
        }
        evidence = Evidence(task, self._labelled.by_sha256) if graded else None
        roots = self._arm.workspace.roots
        valid = [_valid_lines(show, task, evidence, roots) for show in shows] if evidence else []
        overlapped = evidence.overlapped() if evidence else 0
        return {
            "valid_show_count": sum(bool(lines) for lines, _ in valid),
            "relevant_show_count": sum(is_relevant for _, is_relevant in valid),
            "valid_line_count": sum(lines for lines, _ in valid),
            "label_overlap_count": overlapped,
            "label_overlap_recall": overlapped / len(task.labels) if graded else None,
            **grade,
            "label_coverage": {"metadata_discovered": row.metadata_discovered or 0, **grade},
        }

    def _event(self, call: Call) -> dict[str, Any]:
        status, _ = read_reply(call, SHAPES.get(call.operation, RawReply))
        response, whole = json_object(call.stdout), call.ending == "exited"
        event = {
            "operation": call.operation,
            "argument": call.argument,
            "command": call.argv,
            "status": reported_status(call, status),
            "complete_delivery": whole,
            "return_code": call.return_code,
            "response": response or {},
            "parse_error": "stdout is not a JSON object" if response is None else None,
        }
        for name, output in (("stdout", call.stdout), ("stderr", call.stderr)):
            event |= {
                f"raw_{name}": _text(output),
                f"raw_{name}_b64": base64.b64encode(output).decode(),
                f"{name}_bytes": len(output),
                f"{name}_emitted_tokens": self._tokenizer.count(output) if whole else None,
            }
        return event | {
            "emitted_tokens": usage_of(call, self._tokenizer).emitted_tokens,
            "tokenizer": TOKENIZER,
            "latency_seconds": call.seconds,
            "elapsed_seconds": call.seconds,
        }

    def _summarize(self) -> dict[str, Any]:
        totals = summarize_retrieval(self._rows, self._search_times.summarize())
        warnings = retrieval_warnings(totals, DEFAULT_ADAPTER.decline_rules)
        if ungraded := [row for row in self._rows if row.usage is None]:
            what, first = "tasks have no score, and are in no mean", ungraded[0]
            warnings.append(
                some_of(len(ungraded), len(self._rows), what, first.task_id, first.reason)
            )
        for warning in warnings:
            self._arm.log.warn(f"{self._arm.name}: {warning}")
        usage = _usage(self._usages)
        return {
            "tasks": len(self._rows),
            "snapshot_invalid": totals.snapshot_invalid,
            "unavailable": sum(row.status == "unavailable" for row in self._rows),
            **{it: getattr(totals, it) or 0 for it in ("errors", "truncated_searches", "misses")},
            **{mean: getattr(totals, mean) for mean in _MEANS},
            "mean_latency_seconds": usage["latency_seconds"] / max(1, usage["tool_calls"]),
            "usage": usage,
            **totals.model_dump(include=_ADDED_TOTALS),
        }


def _valid_lines(
    show: Exchange, task: Task, evidence: Evidence, roots: Mapping[str, Path]
) -> tuple[int, bool]:
    """How many lines of any member's file it delivered, and whether one overlaps a label."""
    shown = show.reply
    if not (isinstance(shown, Excerpt) and shown.location) or "repository" in shown.absent_fields:
        return 0, False
    location, root = shown.location, roots[shown.location.corpus]
    with suppress(OSError, ValueError):  # ValueError: a NUL in the path
        file = Path(os.path.realpath(root / os.fsdecode(location.path)))
        if location not in evidence.sources and file.is_relative_to(root) and file.is_file():
            evidence.sources[location] = file.read_bytes()
    alone = (replace(shown, lines=[line]) for line in shown.lines)
    spans = [span for line in alone for span in evidence.add_excerpt(line)]
    labels = [label for label in task.labels if location_of(label) == location]
    return len(spans), any(label.overlaps(span) for span in spans for label in labels)


def _usage(usages: Sequence[Usage]) -> dict[str, Any]:
    return total(usages).model_dump() | {"tokenizer": TOKENIZER}


def _text(output: bytes) -> str | None:
    with suppress(UnicodeDecodeError):
        return output.decode()
    return None
