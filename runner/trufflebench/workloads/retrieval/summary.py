"""Retrieval's part of `summary.json`. docs/metrics.md says what each figure counts."""

from typing import Literal

from trufflebench.record.events import Record
from trufflebench.scoring.search_summary import SearchRow, SearchSummary
from trufflebench.scoring.usage import Latency

TaskStatus = Literal["ok", "error", "unavailable", "incomplete", "invalid_snapshot"]


class MissedSpan(Record):
    path: str
    start: int | None  # null for a label of a whole file
    end: int | None


class TaskRow(SearchRow):
    corpus: str
    status: TaskStatus
    file_recall_at_5: float | None = None
    file_recall_at_10: float | None = None
    reciprocal_rank: float | None = None
    top_1: float | None = None
    hits_emitted: int | None = None
    page_complete: bool | None = None
    has_next_page: bool | None = None
    source_evidenced_within_limits: int | None = None
    label_overlap_count: int | None = None
    label_overlap_recall: float | None = None
    missed_evidence: list[MissedSpan] = []
    absent_fields: list[str] = []
    limits_exceeded: list[str] = []
    over_budget_responses: int = 0
    search_seconds: float | None = None
    search_timed_out: bool = False

    @property
    def remark(self) -> str | None:
        seconds = self.search_seconds
        return None if seconds is None else f"search {1000 * seconds:,.1f} ms"


class RetrievalSummary(SearchSummary):
    mean_file_recall_at_5: float | None = None
    mean_file_recall_at_10: float | None = None
    mrr: float | None = None
    top_1: float | None = None
    mean_hits_emitted: float | None = None
    misses: int | None = None
    unavailable: int | None = None
    errors: int | None = None
    truncated_searches: int | None = None
    label_overlap_count: int | None = None
    mean_latency_seconds: float | None = None
    search_latency: Latency | None = None
    tasks: list[TaskRow]
