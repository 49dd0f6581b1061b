"""The version-1 records of a navigation replay: usage, event and outcome."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, model_validator

from trufflebench.record.events import Record
from trufflebench.scoring.replies import Excerpt, Page, Relations
from trufflebench.scoring.usage import Usage
from trufflebench.support.documents import json_object
from trufflebench.workloads.navigation.grading import navigation_row
from trufflebench.workloads.navigation.navigator import Navigator

_IDENTITY_KEYS = (
    *("member", "repository", "owner_root", "path", "file", "revision", "start", "end"),
    *("line", "lines", "start_line", "end_line", "handle", "member_rank"),
)


class UsageRecord(Record):
    schema_version: Literal[1] = 1
    record_type: Literal["usage"] = "usage"
    tool_calls: NonNegativeInt
    stdout_bytes: NonNegativeInt
    stderr_bytes: NonNegativeInt
    elapsed_seconds: NonNegativeFloat
    output_tokens: NonNegativeInt | None = None
    tokenizer: str | None = None
    token_cost_censored: bool = True
    input_tokens: None = None

    @model_validator(mode="after")
    def _claims_only_what_was_counted(self) -> Self:
        if self.output_tokens is not None and not self.tokenizer:
            raise ValueError("a token count needs its tokenizer's name")
        if self.output_tokens is None and not self.token_cost_censored:
            raise ValueError("a cost with no token count is censored")
        return self


def usage_record(usage: Usage) -> dict[str, Any]:
    return UsageRecord(
        **usage.model_dump(),
        elapsed_seconds=usage.latency_seconds,
        output_tokens=usage.emitted_tokens if usage.tokenizer else None,
    ).model_dump()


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
            "schema_version": 1,
            "record_type": "event",
            "task_id": navigator.task.id,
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
        "schema_version": 1,
        "record_type": "outcome",
        "task_id": row.task_id,
        "metadata_discovered": row.metadata_discovered,
        "source_evidenced": row.source_evidenced,
        "relevant_total": row.relevant_total,
        "context_satisfied": row.context_satisfied,
        "status": row.status,
        "stop_reason": row.stop_reason,
        "usage": usage_record(navigator.usage) if navigator.turns else _NOTHING_SPENT,
        "tokens_to_first_evidence": row.tokens_to_first_evidence,
        "tokens_to_complete_evidence": row.tokens_to_complete_evidence,
        "evidence_cost_censored": row.evidence_cost_censored,
        "missed_evidence": [
            written
            for written, label in zip(written_labels, navigator.task.labels, strict=True)
            if snapshot_error or not navigator.evidence.is_covered(label)
        ],
        "attempts": attempts,
        "snapshot_error": snapshot_error,
    }
    return outcome | _VOID if snapshot_error else outcome


_NOTHING_SPENT = UsageRecord(
    tool_calls=0, stdout_bytes=0, stderr_bytes=0, elapsed_seconds=0
).model_dump()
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


def _identity(hit: Any) -> dict[str, Any]:
    return {key: hit[key] for key in _IDENTITY_KEYS if key in hit} if isinstance(hit, dict) else {}
