"""What a report reads from each arm's run directory, as far as that is readable."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from trufflebench.record.events import AttemptEnd, Call
from trufflebench.record.journal import Line, event_lines, read_samples
from trufflebench.record.seals import check_seals
from trufflebench.record.source import stored_source
from trufflebench.report.html.colours import colour
from trufflebench.report.html.timeline import Timeline, Timelines, lay_out
from trufflebench.scoring.evidence import EvidenceStep, faithful_lines
from trufflebench.scoring.replies import Excerpt, Parser, SourceLine
from trufflebench.scoring.search_summary import SearchRow, SearchSummary
from trufflebench.subjects.registry import adapter_of
from trufflebench.support.errors import Problems
from trufflebench.tasks.manifest import load_run
from trufflebench.tasks.task import Manifest, Task
from trufflebench.verdicts.comparison import ComparedArm, Comparison
from trufflebench.verdicts.ranking import FEW_ARMS

_Item = TypeVar("_Item")


Attempt = tuple[str, str]  # a workload and a task
Listing = tuple[SourceLine, ...]  # the verified lines of one step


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
    place: int  # in the ranking, from 0
    manifest_label: str | None = None
    questions: dict[str, Question] = field(default_factory=dict)
    tasks: dict[str, Task] = field(default_factory=dict)
    excerpts: dict[Attempt, list[Listing]] = field(default_factory=dict)
    excluded_tasks: frozenset[str] = frozenset()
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
        kept = (row for row in rows if row.task_id not in self.excluded_tasks)
        return {self.questions.get(row.task_id) or Question(row.task_id): row for row in kept}

    def graded_rows(self, workload: str) -> dict[Question, SearchRow]:
        rows = self.rows(workload) if self.is_ok else {}
        return {question: row for question, row in rows.items() if row.usage}


def read_arms(
    comparison: Comparison, problems: Problems, timelines: Timelines | None = None
) -> list[StoredArm]:
    manifests: dict[str, Manifest] = {}
    for source in dict.fromkeys(arm.source for arm in comparison.arms if arm.run):
        with problems.collecting():
            _, manifests[source] = load_run(Path(source))
    arms = []
    ranked = [it.name for it in comparison.ranking.arms] if comparison.ranking else []
    order = list(dict.fromkeys([*ranked, *(it.name for it in comparison.arms)]))
    # Of many arms, those that the charts draw as lines get the clearest colours.
    names = [it.name for it in comparison.arms]
    names = names if len(names) <= FEW_ARMS else list(dict.fromkeys([names[0], *order]))
    for compared in comparison.arms:
        arm = StoredArm(compared, colour(names.index(compared.name)), order.index(compared.name))
        arm.excluded_tasks = frozenset(comparison.excluded_tasks)
        if manifest := manifests.get(compared.source):
            arm.manifest_label = manifest.label
            arm.tasks = {task.id: task for task in manifest.tasks}
            arm.questions = {task.id: _question(task) for task in manifest.tasks}
        arm.timeline = (timelines or {}).get(arm.name)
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
    arm.timeline = arm.timeline or lay_out(_until_damage(read_samples(directory), problems))
    steps: dict[Attempt, list[EvidenceStep]] = {
        (workload, row.task_id): row.evidence
        for workload in arm.searches
        for row in arm.graded_rows(workload).values()
        if row.evidence
    }
    if steps and arm.run:
        record = arm.run.arms[arm.compared.name_in_source]

        def source_of(task_id: str, step: EvidenceStep) -> bytes | None:
            for label in arm.tasks[task_id].labels if task_id in arm.tasks else ():
                if (label.corpus, label.path) == (step.member, step.path):
                    return stored_source(directory.parent, label.sha256)
            return None

        excerpts = read_excerpts(
            event_lines(directory), steps, adapter_of(record).parser(record, {}), source_of
        )
        arm.excerpts = dict(_until_damage(excerpts, problems))


def _until_damage(lines: Iterable[_Item], problems: Problems) -> Iterator[_Item]:
    with problems.collecting():
        yield from lines


def read_excerpts(
    events: Iterable[Line],
    steps: Mapping[Attempt, Sequence[EvidenceStep]],
    parse: Parser,
    source_of: Callable[[str, EvidenceStep], bytes | None],
) -> Iterator[tuple[Attempt, list[Listing]]]:
    """For each step, the lines that the grader verified, from the reply that delivered them."""
    held: dict[Listing, Listing] = {}  # so that equal listings share their memory
    for attempt, calls in _graded_attempts(events):
        if attempt in steps:
            excerpts = (
                _excerpt(step, calls, parse, partial(source_of, attempt[1], step))
                for step in steps[attempt]
            )
            yield attempt, [held.setdefault(excerpt, excerpt) for excerpt in excerpts]


def _graded_attempts(events: Iterable[Line]) -> Iterator[tuple[Attempt, list[Line]]]:
    """Their calls stay unparsed, since few of them gave evidence."""
    calls: list[Line] = []
    for line in events:
        kind, phase = line.kind()
        if kind == "call" and phase == "measure":
            calls.append(line)
        elif kind == "pass_start":
            calls = []
        elif kind == "attempt_end":
            stamp, end = line.event(AttemptEnd)
            if (stamp.round or 1) > 1:
                return  # quality comes from round 1
            if stamp.workload and stamp.task and not end.unready:
                yield (stamp.workload, stamp.task), calls
            calls = []


def _excerpt(
    step: EvidenceStep, calls: Sequence[Line], parse: Parser, source: Callable[[], bytes | None]
) -> Listing:
    if not 0 < step.call <= len(calls):
        return ()
    _, call = calls[step.call - 1].event(Call)
    shown = parse(call)
    if isinstance(shown, Excerpt) and shown.numbered:  # only the file tells where these lie
        return tuple(faithful_lines(shown, source() or b""))
    lines = {
        line[:3]: line
        for line in (shown.lines if isinstance(shown, Excerpt) else ())
        if any(start <= line.start < line.end <= end for start, end in step.spans)
    }
    return tuple(_undisputed([lines[key] for key in sorted(lines)]))


def _undisputed(lines: Sequence[SourceLine]) -> Iterator[SourceLine]:
    """Leaves out lines that overlap, since the reply does not tell which of them was verified."""
    reached = 0
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        if line.start >= reached and (following is None or line.end <= following.start):
            yield line
        reached = max(reached, line.end)
