"""The summary fields shared by workloads that search for each task and read its hits."""

from collections.abc import Sequence
from itertools import chain, repeat
from statistics import fmean

from trufflebench.record.events import Record
from trufflebench.scoring.evidence import EvidenceStep
from trufflebench.scoring.usage import UntimedUsage, Usage
from trufflebench.tasks.task import Label

Unshown = tuple[str, str, int | None, int | None]  # a label's corpus, path, start and end


def key_of(label: Label) -> Unshown:
    return label.corpus, label.path, label.bounds["start"], label.bounds["end"]


class SearchRow(Record):
    task_id: str
    status: str
    reason: str | None = None
    attempts: int = 0
    declined_by: list[str] = []
    ranking: list[str | None] = []  # MEMBER/PATH, or null for a hit that names no corpus file
    hit_lines: list[tuple[int, int] | None] = []  # the first and last of each, where they are kept
    metadata_discovered: int | None = None
    source_evidenced: int | None = None
    label_coverage: float | None = None
    relevant_total: int
    evidence: list[EvidenceStep] = []
    usage: Usage | None = None

    def hits(self) -> list[tuple[str | None, tuple[int, int] | None]]:
        """Each hit's file, with its lines if they are known."""
        return list(zip(self.ranking, chain(self.hit_lines, repeat(None)), strict=False))

    @property
    def misses(self) -> dict[Unshown, str]:
        """For each label that was not shown whole, the kind of miss, or "unknown"."""
        return {}

    @property
    def page_remark(self) -> str | None:
        """What else may explain a file that is not among its hits."""
        return None

    @property
    def remark(self) -> str | None:
        """One more fact about the task, for the report."""
        return None


class SearchSummary(Record):
    graded_tasks: int = 0
    snapshot_invalid: int = 0
    read_hits: bool = True  # if not, all that rests on what was shown is unknown
    declined_tasks: int | None = None
    metadata_discovered: int | None = None
    source_evidenced: int | None = None
    mean_label_coverage: float | None = None
    relevant_total: int | None = None
    usage: UntimedUsage | Usage | None = None
    tasks: Sequence[SearchRow]


def mean_coverage(graded: Sequence[SearchRow]) -> float | None:
    """None unless every task has one, since a mean of some could flatter the arm."""
    known = [row.label_coverage for row in graded if row.label_coverage is not None]
    return fmean(known) if known and len(known) == len(graded) else None
