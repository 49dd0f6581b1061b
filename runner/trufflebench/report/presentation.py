"""What a workload tells the reports, `compare`, `export` and `bisect`. See docs/architecture.md."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from trufflebench.record.run import RunRecord
from trufflebench.record.summary import ArmSummary, Summary
from trufflebench.report.html.stored import StoredArm
from trufflebench.support.errors import Problems
from trufflebench.support.sizes import MIB
from trufflebench.tasks.task import Manifest
from trufflebench.verdicts.arms import ArmResults
from trufflebench.verdicts.comparison import Comparison
from trufflebench.verdicts.metrics import Metric, TaskResult, WorkloadResults

NO_FIGURE = "-"
TIME = "time"  # the group of the costs that can be compared only within a run
Part = TypeVar("Part")  # what a row reads: usually a workload's part of an arm's summary


def fixed(value: float | None, digits: int = 0, symbol: str = "") -> str:
    return NO_FIGURE if value is None else f"{value:,.{digits}f} {symbol}".rstrip()


def share(part: int | None, whole: int | None) -> str:
    return NO_FIGURE if part is None else f"{part} of {whole}"


class Unit(NamedTuple):
    name: str  # on a chart's axis
    symbol: str = ""
    scale: float = 1  # from the unit that is stored
    digits: int = 0

    def scaled(self, value: float | None) -> float | None:
        return None if value is None else value * self.scale

    def text(self, value: float | None) -> str:
        return fixed(self.scaled(value), self.digits, self.symbol)


MILLISECONDS = Unit("milliseconds", "ms", 1000, 1)
MEBIBYTES = Unit("MiB", "MiB", 1 / MIB)


@dataclass(frozen=True)
class Row(Generic[Part]):
    title: str
    text: Callable[[Part], str]
    is_headline: bool = False  # then comparisons show it too, and not only the run's own table
    is_rare: bool = False  # then it is shown only if an arm counts more than 0


@dataclass(frozen=True)
class Cost(Generic[Part]):
    """A row whose number is not tested, but is in `compare --json` and can be bisected by."""

    is_headline: ClassVar = True

    key: str
    title: str
    unit: Unit
    read: Callable[[Part], float | None]
    group: str | None = None  # the report charts these, and quotes one of each group
    is_stand_in: bool = False  # then only if no other of its group is known
    is_mean_of_tasks: bool = False  # then it is unknown if a comparison leaves a task out
    describe: Callable[[Part], str] | None = None  # for a cell that says more than the number

    def text(self, part: Part) -> str:
        return self.describe(part) if self.describe else self.unit.text(self.read(part))


@dataclass(frozen=True)
class GradedRun:
    """A run's summary, with as much of the rest as could be read."""

    directory: Path
    summary: Summary
    record: RunRecord | None = None
    manifest: Manifest | None = None
    grader: str | None = None  # whose scores to use, if not everyone's
    problems: Problems = field(default_factory=Problems)  # gains whatever else is unreadable


class Section(NamedTuple):
    """Part of report.html. It replaces an earlier workload's section of the same name."""

    name: str
    title: str
    template: Traversable  # for Jinja; it may import from "parts.html"
    variables: Mapping[str, Any]


class Export(NamedTuple):
    """A value of `export --format`."""

    # Gives the files by name, from the run and from a function that compares its arms.
    files: Callable[[GradedRun, Callable[[], Comparison]], dict[str, str]]
    folder: str = ""  # within the run, unless --out is given


class Presentation(Generic[Part]):
    """Metrics are enough, if the summary has `tasks` that each hold `task_id` and their values."""

    metrics: Sequence[Metric] = ()
    label: str | None = None  # what must be said beside all of its figures
    rows: Sequence[Row[Part] | Cost[Part]] = ()  # in the table, under its metrics' means
    columns: Sequence[str] = ()  # those of the CSV that `csv_rows` fills, besides its metrics'
    exports: Mapping[str, Export] = {}
    has_effects = False  # whether `amend` compares two conditions within each arm
    can_bisect = True

    def __init__(self, workload: str, *metrics: Metric) -> None:
        self.workload, self.metrics = workload, metrics or self.metrics

    def part(self, arm: ArmSummary | None) -> Part | None:
        """None for an arm that did not run this workload."""
        return getattr(arm, self.workload, None)

    def valid_part(self, arm: ArmSummary | None) -> Part | None:
        return self.part(arm) if arm and arm.status == "ok" else None

    @property
    def scores(self) -> list[Metric]:
        return [it for it in self.metrics if it.kind == "score"]

    def completed(self, run: GradedRun) -> Summary:
        """With the figures that follow from the summary, though its release did not store them."""
        return run.summary

    def read(self, run: GradedRun) -> Mapping[str, WorkloadResults]:
        """By arm, for those that are ok."""
        parts = {name: self.valid_part(arm) for name, arm in run.summary.arms.items()}
        return {name: self.results(part) for name, part in parts.items() if part}

    def results(self, part: Part) -> WorkloadResults:
        tasks = {row.task_id: self.task_result(row) for row in getattr(part, "tasks", ())}
        graded = {task: result for task, result in tasks.items() if result.values}
        return WorkloadResults(metrics=self.metrics, tasks=graded, label=self.label)

    def task_result(self, row: Any) -> TaskResult:
        """A task that has no value at all, such as a void one, is left out."""
        values = {it.name: getattr(row, it.name, None) for it in self.metrics}
        return TaskResult({name: value for name, value in values.items() if value is not None})

    def sees_unindexed_files(self, record: RunRecord) -> bool:
        """Whether files that no index holds could have changed this run's figures."""
        return False

    def figures(self, part: Part | None) -> dict[str, Any]:
        """Its keys in an arm's `figures` in `compare --json`, besides those of its costs."""
        return {}

    def heading_labels(self, summary: Summary) -> Iterable[str]:
        """What the heading of the run's table must say."""
        return [self.label] if self.label and self.workload in summary.workloads else []

    def has_failed_calls(self, part: Part, figure: str) -> bool:
        """Whether calls failed that a cost or a timing covers, which would make it look low."""
        return False

    def amend(
        self, comparison: Comparison, arms: Sequence[ArmResults], detectable: float
    ) -> Comparison:
        """Adds its own warnings, notes and effects. The arms still have all of their tasks."""
        return comparison

    def with_transcripts(self, comparison: Comparison, patterns: Sequence[str]) -> Comparison:
        return comparison

    def csv_rows(self, part: Part, results: WorkloadResults) -> Iterable[Mapping[str, Any]]:
        """Each has a `task_id`. For an arm that is not ok, `results` is empty."""
        return ({"task_id": task, **result.values} for task, result in results.tasks.items())

    def sections(
        self, comparison: Comparison, arms: Sequence[StoredArm], problems: Problems
    ) -> Iterable[Section]:
        return ()


Presentations = Sequence[Presentation[Any]]
