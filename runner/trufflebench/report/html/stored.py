"""What a report reads from each arm's run directory, as far as that is readable."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import NamedTuple, TypeVar

from trufflebench.record.journal import event_lines, read_samples
from trufflebench.record.run import RunRecord
from trufflebench.record.summary import ArmStatus, ArmSummary
from trufflebench.report.html.figures import COLOURS
from trufflebench.report.html.source_lines import Attempt, Listing, read_excerpts
from trufflebench.report.html.timeline import Timeline, lay_out
from trufflebench.scoring.evidence import EvidenceStep
from trufflebench.subjects.registry import adapter_of
from trufflebench.support.errors import Problems
from trufflebench.tasks.manifest import load_run
from trufflebench.tasks.task import Manifest, Task
from trufflebench.verdicts.comparison import ComparedArm, Comparison, Family
from trufflebench.workloads.navigation.summary import NavigationRow
from trufflebench.workloads.retrieval.summary import TaskRow

SearchRow = TaskRow | NavigationRow
SEARCH_FAMILIES: tuple[Family, ...] = ("retrieval", "navigation")

_Item = TypeVar("_Item")


class TaskLabel(NamedTuple):
    member: str
    path: str
    start: int | None  # None for a label of a whole file
    end: int | None


class Question(NamedTuple):
    """Runs that give one id to different tasks have different questions."""

    id: str
    query: str | None = None  # None if the manifest is unreadable
    labels: tuple[TaskLabel, ...] = ()


@dataclass
class StoredArm:
    name: str
    status: ArmStatus
    colour: str
    compared: ComparedArm
    run: RunRecord | None
    summary: ArmSummary | None
    manifest_label: str | None = None
    questions: dict[str, Question] = field(default_factory=dict)
    excerpts: dict[Attempt, list[Listing]] = field(default_factory=dict)
    timeline: Timeline | None = None  # None without a run directory

    @property
    def is_ok(self) -> bool:
        return self.status == "ok"

    @property
    def uses_gpu(self) -> bool:
        record = self.run.arms.get(self.compared.name_in_source) if self.run else None
        return record is not None and record.provider == "cuda"

    def rows(self, family: Family) -> dict[Question, SearchRow]:
        workload = getattr(self.summary, family, None)
        rows: Sequence[SearchRow] = workload.tasks if workload else ()
        return {self.questions.get(row.task_id) or Question(row.task_id): row for row in rows}

    def graded_rows(self, family: Family) -> dict[Question, SearchRow]:
        rows = self.rows(family) if self.is_ok else {}
        return {question: row for question, row in rows.items() if row.usage}


def lacks_steps(row: SearchRow) -> bool:
    """Whether it was graded before summaries listed the steps of their evidence."""
    return isinstance(row, TaskRow) and bool(row.label_overlap_count) and not row.evidence


def read_arms(comparison: Comparison, problems: Problems) -> list[StoredArm]:
    manifests: dict[str, Manifest] = {}
    for source in dict.fromkeys(arm.source for arm in comparison.arms if arm.run):
        with problems.collecting():
            _, manifests[source] = load_run(Path(source))
    arms = []
    for compared, colour in zip(comparison.arms, cycle(COLOURS)):
        arm = StoredArm(
            compared.name, compared.status, colour, compared, compared.run, compared.summary
        )
        if manifest := manifests.get(compared.source):
            arm.manifest_label = manifest.label
            arm.questions = {task.id: _question(task) for task in manifest.tasks}
        if compared.run:
            _read_journal(arm, Path(compared.source, compared.name_in_source), problems)
        arms.append(arm)
    return arms


def _question(task: Task) -> Question:
    labels = {TaskLabel(it.corpus, it.path, **it.bounds) for it in task.labels}
    ordered = sorted(labels, key=lambda it: (it.member, it.path, it.start or 0, it.end or 0))
    return Question(task.id, task.query, tuple(ordered))


def _read_journal(arm: StoredArm, directory: Path, problems: Problems) -> None:
    arm.timeline = lay_out(_until_damage(read_samples(directory), problems))
    steps: dict[Attempt, list[EvidenceStep]] = {
        (family, row.task_id): row.evidence
        for family in SEARCH_FAMILIES
        for row in arm.graded_rows(family).values()
        if row.evidence
    }
    if steps and arm.run:
        record = arm.run.arms[arm.compared.name_in_source]
        excerpts = read_excerpts(
            event_lines(directory), steps, adapter_of(record).parser(record, {})
        )
        arm.excerpts = dict(_until_damage(excerpts, problems))


def _until_damage(lines: Iterable[_Item], problems: Problems) -> Iterator[_Item]:
    with problems.collecting():
        yield from lines
