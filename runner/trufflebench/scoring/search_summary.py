"""The summary fields shared by workloads that search for each task and read its hits."""

from collections.abc import Sequence

from trufflebench.record.events import Record
from trufflebench.scoring.evidence import EvidenceStep
from trufflebench.scoring.usage import Usage


class SearchRow(Record):
    task_id: str
    status: str
    reason: str | None = None
    attempts: int = 0
    declined_by: list[str] = []
    ranking: list[str | None] = []  # MEMBER/PATH, or null for a hit that names no corpus file
    metadata_discovered: int | None = None
    source_evidenced: int | None = None
    relevant_total: int
    evidence: list[EvidenceStep] = []
    usage: Usage | None = None

    @property
    def remark(self) -> str | None:
        """One more fact about the task, for the report."""
        return None


class SearchSummary(Record):
    graded_tasks: int = 0
    snapshot_invalid: int = 0
    declined_tasks: int | None = None
    metadata_discovered: int | None = None
    source_evidenced: int | None = None
    relevant_total: int | None = None
    usage: Usage | None = None
    tasks: Sequence[SearchRow]
