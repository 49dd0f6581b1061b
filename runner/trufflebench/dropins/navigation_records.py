"""The version-1 records of a navigation replay: usage, event and outcome."""

from collections.abc import Iterator
from typing import Any

from trufflebench.scoring.replies import Excerpt, Page, Relations
from trufflebench.scoring.usage import Usage
from trufflebench.support.documents import json_object
from trufflebench.tasks.task import Task
from trufflebench.workloads.navigation.grading import navigation_row
from trufflebench.workloads.navigation.navigator import Navigator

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


def heading(record_type: str, task: Task) -> dict[str, Any]:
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


def event_records(navigator: Navigator) -> Iterator[dict[str, Any]]:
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
            **heading("event", navigator.task),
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


def outcome_record(
    navigator: Navigator, written_labels: list[Any], attempts: int, snapshot_error: str | None
) -> dict[str, Any]:
    """A task whose files changed keeps what it spent, and earns nothing."""
    row = navigation_row(navigator, attempts)
    outcome = {
        **heading("outcome", navigator.task),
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
