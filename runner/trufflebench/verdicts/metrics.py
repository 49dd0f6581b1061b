"""What a workload declares and measures, in the one shape that is compared."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal, NamedTuple, Self

ALPHA = 0.05

DEFAULT_DETECTABLE = 0.1
DEFAULT_HEADLINE = "file_recall_at_10"
COVERAGE = "label_coverage"


@dataclass(frozen=True)
class Metric:
    """A figure that gets a verdict. No two workloads may give theirs the same name."""

    name: str
    title: str
    # More of a score is better. Less of a cost is, and of a timing, which is paired by round.
    kind: Literal["score", "cost", "timing"] = "score"
    full_marks: float = 1
    unit: str = "tokens"  # this and the next two describe a cost
    digits: int = 0
    spent_by: str = "call"
    counts_labels: bool = False  # then a fall means that a label was lost
    is_guarded: bool = False  # the regression gate watches it as well as the headline
    # So that tables stay short, some metrics are tested, or even shown, only if they are asked for.
    by_default: Literal["tested", "shown", "hidden"] = "tested"
    needs_full_page: bool = False  # then tables say beside it how many pages were cut short

    def titled(self, label: str | None) -> str:
        return f"{self.title} ({label})" if label else self.title


def metric_meant(written: str, known: Container[str]) -> str:
    """A metric may also go by the name that `summary.json` gives its mean."""
    name = "reciprocal_rank" if written == "mrr" else written.removeprefix("mean_")
    return name if name in known and written not in known else written


class Miss(NamedTuple):
    file: str
    span: str = ""  # the labelled bytes that were not shown; blank if the file was not even ranked


@dataclass(frozen=True)
class TaskResult:
    values: Mapping[str, float]  # by metric; repeats of a task are averaged into one value
    censored: frozenset[str] = frozenset()  # the values that are only lower bounds
    undefined: frozenset[str] = frozenset()  # the metrics that this task's labels cannot give
    failed: bool = False  # a task that failed costs little, so its cost gets no verdict
    ranking: list[str | None] | None = None
    hit_lines: Sequence[tuple[int, int] | None] = ()
    misses: frozenset[Miss] | None = None
    is_page_short: bool = False


@dataclass(frozen=True, kw_only=True)
class WorkloadResults:
    """What one arm achieved in one workload."""

    metrics: Sequence[Metric]
    tasks: Mapping[str, TaskResult] = field(default_factory=dict)  # the valid ones, by id
    # For each timing, its value in each round. That is None if a request failed.
    rounds: Mapping[str, Sequence[float | None]] = field(default_factory=dict)
    label: str | None = None  # what must be said beside all of its figures
    metric_labels: Mapping[str, str | None] = field(default_factory=dict)  # and beside one metric
    # Why a metric has no values, as a sentence with {arm} for the arm's name.
    lacking: Mapping[str, str] = field(default_factory=dict)
    # By metric, the ways in which its values came about, each as what the arm does: "gives lines".
    footing: Mapping[str, frozenset[str]] = field(default_factory=dict)
    setting: Mapping[str, str] = field(default_factory=dict)  # two runs should agree on these
    # By task and then by metric, the scores of a ranking that never reads the query.
    query_blind: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def values(self, metric: Metric) -> dict[str, float]:
        """By task. Empty unless every task has one, since a mean of some could flatter the arm."""
        defined = {task: it for task, it in self.tasks.items() if metric.name not in it.undefined}
        if any(metric.name not in it.values for it in defined.values()):
            return {}
        return {task: it.values[metric.name] for task, it in defined.items()}

    def is_unlike(self, other: "WorkloadResults", metric: str) -> bool:
        """Whether a difference on the metric could come from how it was measured."""
        ours, theirs = (it.footing.get(metric, frozenset()) for it in (self, other))
        return bool(ours and theirs) and len(ours | theirs) > 1

    @property
    def means(self) -> dict[str, float]:
        return {it.name: fmean(found.values()) for it in self.metrics if (found := self.values(it))}

    def only(self, tasks: Container[str]) -> Self:
        return replace(self, tasks={task: it for task, it in self.tasks.items() if task in tasks})

    def blind(self) -> "WorkloadResults":
        """What the query-blind ranking scores on the same tasks."""
        tasks = {
            task: replace(it, values=self.query_blind.get(task, {}))
            for task, it in self.tasks.items()
        }
        return replace(self, tasks=tasks, rounds={}, footing={})
