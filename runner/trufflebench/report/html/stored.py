"""What a report reads from each arm's run directory, as far as that is readable."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import NamedTuple, TypeVar

from trufflebench.record.journal import event_lines, read_samples
from trufflebench.record.seals import check_seals
from trufflebench.report.html.charts import COLOURS
from trufflebench.report.html.source_lines import Attempt, Listing, read_excerpts
from trufflebench.report.html.timeline import Timeline, lay_out
from trufflebench.scoring.evidence import EvidenceStep
from trufflebench.scoring.search_summary import SearchRow, SearchSummary
from trufflebench.subjects.registry import adapter_of
from trufflebench.support.errors import Problems
from trufflebench.tasks.manifest import load_run
from trufflebench.tasks.task import Manifest, Task
from trufflebench.verdicts.comparison import ComparedArm, Comparison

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
    compared: ComparedArm
    colour: str
    manifest_label: str | None = None
    questions: dict[str, Question] = field(default_factory=dict)
    excerpts: dict[Attempt, list[Listing]] = field(default_factory=dict)
    timeline: Timeline | None = None  # None without a run directory

    def __post_init__(self) -> None:
        self.name, self.status = self.compared.name, self.compared.status
        self.run, self.summary = self.compared.run, self.compared.summary
        self.is_ok = self.status == "ok"

    @property
    def uses_gpu(self) -> bool:
        record = self.run.arms.get(self.compared.name_in_source) if self.run else None
        return record is not None and record.provider == "cuda"

    @property
    def searches(self) -> dict[str, SearchSummary]:
        """Its parts that have a ranking and evidence for each task, by workload."""
        return self.summary.parts(SearchSummary) if self.summary else {}

    def rows(self, workload: str) -> dict[Question, SearchRow]:
        rows = self.searches[workload].tasks if workload in self.searches else ()
        return {self.questions.get(row.task_id) or Question(row.task_id): row for row in rows}

    def graded_rows(self, workload: str) -> dict[Question, SearchRow]:
        rows = self.rows(workload) if self.is_ok else {}
        return {question: row for question, row in rows.items() if row.usage}


def read_arms(comparison: Comparison, problems: Problems) -> list[StoredArm]:
    manifests: dict[str, Manifest] = {}
    for source in dict.fromkeys(arm.source for arm in comparison.arms if arm.run):
        with problems.collecting():
            _, manifests[source] = load_run(Path(source))
    arms = []
    for compared, colour in zip(comparison.arms, cycle(COLOURS)):
        arm = StoredArm(compared, colour)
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
    if arm.run:
        with problems.collecting():
            check_seals(directory, arm.run, at_least=arm.summary.seals if arm.summary else 1)
    arm.timeline = lay_out(_until_damage(read_samples(directory), problems))
    steps: dict[Attempt, list[EvidenceStep]] = {
        (workload, row.task_id): row.evidence
        for workload in arm.searches
        for row in arm.graded_rows(workload).values()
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
