"""Navigation's part of `summary.json`. docs/workloads.md says what each figure counts."""

from typing import Literal

from trufflebench.record.events import Record
from trufflebench.scoring.misses import UNKNOWN
from trufflebench.scoring.search_summary import SearchRow, SearchSummary, Unshown

StopReason = Literal[
    "complete_evidence", "page_limit", "call_limit", "exhausted", "labeled_source_changed"
]
# The labels steer the replay, so its figures are a best case and no agent's.
NAVIGATION_LABEL = "oracle-assisted navigation replay"


class MissedLabel(Record):
    member: str
    path: str
    start: int | None  # null for a label of a whole file
    end: int | None


class NavigationRow(SearchRow):
    status: Literal["complete", "incomplete", "invalid_snapshot", "unavailable"]
    stop_reason: StopReason | None = None
    completed: float | None = None
    evidence_recall: float | None = None
    context_satisfied: bool | None = None
    tokens_to_first_evidence: int | None = None
    tokens_to_complete_evidence: int | None = None
    evidence_cost_censored: bool = True
    missed_evidence: list[MissedLabel] = []
    operations: list[str] = []
    search_timed_out: bool = False

    @property
    def misses(self) -> dict[Unshown, str]:
        return {(it.member, it.path, it.start, it.end): UNKNOWN for it in self.missed_evidence}

    @property
    def remark(self) -> str | None:
        return f"stop: {self.stop_reason}".replace("_", " ")


class NavigationSummary(SearchSummary):
    label: str = NAVIGATION_LABEL
    completed_tasks: int | None = None
    mean_evidence_recall: float | None = None
    stop_reasons: dict[StopReason, int] = {}
    tasks: list[NavigationRow]
