"""Navigation's part of `summary.json`. docs/navigation.md says what each figure counts."""

from typing import Literal

from trufflebench.record.events import Record
from trufflebench.scoring.evidence import EvidenceStep
from trufflebench.scoring.usage import Usage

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


class NavigationRow(Record):
    task_id: str
    status: Literal["complete", "incomplete", "invalid_snapshot", "unavailable"]
    reason: str | None = None
    stop_reason: StopReason | None = None
    attempts: int = 0
    declined_by: list[str] = []
    completed: float | None = None
    evidence_recall: float | None = None
    metadata_discovered: int | None = None
    source_evidenced: int | None = None
    relevant_total: int
    context_satisfied: bool | None = None
    tokens_to_first_evidence: int | None = None
    tokens_to_complete_evidence: int | None = None
    evidence_cost_censored: bool = True
    missed_evidence: list[MissedLabel] = []
    operations: list[str] = []
    ranking: list[str | None] = []  # the hits of all its pages, spelt as in TaskRow
    evidence: list[EvidenceStep] = []
    usage: Usage | None = None


class NavigationSummary(Record):
    label: str = NAVIGATION_LABEL
    graded_tasks: int = 0
    snapshot_invalid: int = 0
    completed_tasks: int | None = None
    mean_evidence_recall: float | None = None
    metadata_discovered: int | None = None
    source_evidenced: int | None = None
    relevant_total: int | None = None
    stop_reasons: dict[StopReason, int] = {}
    declined_tasks: int | None = None
    usage: Usage | None = None
    tasks: list[NavigationRow]
