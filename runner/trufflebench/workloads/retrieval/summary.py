"""Retrieval's part of `summary.json`. docs/metrics.md says what each figure counts."""

from typing import Literal

from trufflebench.record.events import Record
from trufflebench.scoring.misses import UNKNOWN, MissKind
from trufflebench.scoring.ranking import RANKS_GRADED, MatchedBy
from trufflebench.scoring.scores import Means, Scores
from trufflebench.scoring.search_summary import SearchRow, SearchSummary, Unshown
from trufflebench.scoring.usage import Latency

QUERY_BLIND = "query_blind"  # its key in the summary of the whole run

TaskStatus = Literal["ok", "error", "unavailable", "incomplete", "invalid_snapshot"]


class MissedSpan(Record):
    path: str
    start: int | None  # null for a label of a whole file
    end: int | None
    kind: MissKind | None = None  # null if the run does not record enough to tell


class TaskRow(Scores, SearchRow):
    corpus: str
    language: str | None = None
    category: str | None = None
    status: TaskStatus
    hits_without_text: int = 0  # binary or huge files, which could not be shown
    hits_with_lines: int | None = None
    spans_matched_by: list[MatchedBy] = []
    page_complete: bool | None = None
    has_next_page: bool | None = None
    is_at_limit: bool = False  # whether the page held all the hits that its arm's `limit` asks for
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
    def misses(self) -> dict[Unshown, str]:
        return {
            (self.corpus, it.path, it.start, it.end): it.kind or UNKNOWN
            for it in self.missed_evidence
        }

    @property
    def is_page_short(self) -> bool:
        """Whether its page ended before the tenth hit and its limit, though the tool had more."""
        return (
            bool(self.has_next_page) and len(self.ranking) < RANKS_GRADED and not self.is_at_limit
        )

    @property
    def page_remark(self) -> str | None:
        if self.is_page_short and "below_page" in self.misses.values():
            return f"the budget ended its page after {len(self.ranking)} of {RANKS_GRADED} hits"
        return None

    @property
    def remark(self) -> str | None:
        seconds = self.search_seconds
        return None if seconds is None else f"search {1000 * seconds:,.1f} ms"


class GroupMeans(Means):
    short_pages: int | None = None


class RetrievalSummary(GroupMeans, SearchSummary):
    by_corpus: dict[str, GroupMeans] = {}
    by_language: dict[str, GroupMeans] = {}
    by_category: dict[str, GroupMeans] = {}
    misses: int | None = None
    miss_kinds: dict[str, int] | None = None  # labels, by MissKind or as "unknown"
    unavailable: int | None = None
    errors: int | None = None
    truncated_searches: int | None = None
    label_overlap_count: int | None = None
    mean_latency_seconds: float | None = None
    search_latency: Latency | None = None
    times_unknown: str | None = None  # why no time is given over all of its tasks
    tasks: list[TaskRow]
