"""Retrieval's part of `summary.json`. docs/metrics.md says what each figure counts."""

from typing import Literal

from trufflebench.record.events import Record
from trufflebench.scoring.evidence import EvidenceStep
from trufflebench.scoring.times import Latency
from trufflebench.scoring.usage import Usage

TaskStatus = Literal["ok", "error", "unavailable", "incomplete", "invalid_snapshot"]


class MissedSpan(Record):
    path: str
    start: int | None  # null for a label of a whole file
    end: int | None


class TaskRow(Record):
    task_id: str
    corpus: str
    status: TaskStatus
    reason: str | None = None
    attempts: int = 0
    declined_by: list[str] = []
    file_recall_at_5: float | None = None
    file_recall_at_10: float | None = None
    reciprocal_rank: float | None = None
    top_1: float | None = None
    hits_emitted: int | None = None
    ranking: list[str | None] = []  # MEMBER/PATH, or null for a hit that names no corpus file
    page_complete: bool | None = None
    has_next_page: bool | None = None
    metadata_discovered: int | None = None
    source_evidenced: int | None = None
    source_evidenced_within_limits: int | None = None
    label_overlap_count: int | None = None
    label_overlap_recall: float | None = None
    relevant_total: int
    missed_evidence: list[MissedSpan] = []
    evidence: list[EvidenceStep] = []
    absent_fields: list[str] = []
    limits_exceeded: list[str] = []
    over_budget_responses: int = 0
    search_seconds: float | None = None
    search_timed_out: bool = False
    usage: Usage | None = None


class RetrievalSummary(Record):
    graded_tasks: int = 0
    snapshot_invalid: int = 0
    mean_file_recall_at_5: float | None = None
    mean_file_recall_at_10: float | None = None
    mrr: float | None = None
    top_1: float | None = None
    mean_hits_emitted: float | None = None
    misses: int | None = None
    unavailable: int | None = None
    errors: int | None = None
    truncated_searches: int | None = None
    declined_tasks: int | None = None
    metadata_discovered: int | None = None
    source_evidenced: int | None = None
    label_overlap_count: int | None = None
    relevant_total: int | None = None
    mean_latency_seconds: float | None = None
    search_latency: Latency | None = None
    usage: Usage | None = None
    tasks: list[TaskRow]
