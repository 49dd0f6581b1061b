"""An arm in the one shape that is compared, whatever it was read from."""

from collections import ChainMap
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from trufflebench.record.task_set import TaskSet
from trufflebench.tasks.task import Task
from trufflebench.verdicts.comparison import ComparedArm, Figures
from trufflebench.verdicts.metrics import Metric, WorkloadResults


@dataclass(frozen=True)
class SourceFacts:
    """The conditions that the arms of one source share. None is unknown."""

    source: str
    split: str
    held_out_claim: bool
    manifest_sha256: str | None = None
    corpora: Mapping[str, str] | None = None  # fingerprints
    snapshots: Mapping[str, str] = field(default_factory=dict)  # if unindexed files were seen
    scope: str | None = None
    setting: Mapping[str, str] = field(default_factory=dict)  # all else that bears on cost
    definitions: Mapping[str, str] | None = None  # each task's question and labels
    tasks: Mapping[str, Task] = field(default_factory=dict)  # its manifest's, by id
    void_tasks: Sequence[str] = ()
    task_sets: Sequence[TaskSet] = ()
    headline: str | None = None  # the metric that its config named
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class ArmResults:
    shown: ComparedArm
    origin: SourceFacts
    workloads: Mapping[str, WorkloadResults]  # empty for an arm that is not ok

    @property
    def name(self) -> str:
        return self.shown.name

    @property
    def task_ids(self) -> set[str]:
        return {task for results in self.workloads.values() for task in results.tasks}

    def results(self, workload: str) -> WorkloadResults:
        return self.workloads.get(workload) or WorkloadResults(metrics=())

    def restricted_to(self, ids: Set[str]) -> "ArmResults":
        if self.task_ids <= ids:
            return self
        workloads = {name: it.only(ids) for name, it in self.workloads.items()}
        # A mean that came without its tasks' values would still take in those left out.
        shown = self.shown.model_copy(update={"figures": Figures(), "has_tasks_left_out": True})
        return replace(self, workloads=workloads, shown=shown)

    def with_means(self) -> ComparedArm:
        known, censored = self.shown.figures, set()
        means = dict(known.means)
        for results in self.workloads.values():
            means |= results.means
            censored |= {name for it in results.tasks.values() for name in it.censored}
        lower_bounds = sorted(censored.union(known.lower_bounds) & means.keys())
        blind = [it.blind().means for it in self.workloads.values() if it.query_blind]
        pages = [it for results in self.workloads.values() for it in results.tasks.values()]
        figures = Figures(
            means=means,
            lower_bounds=lower_bounds,
            query_blind=dict(ChainMap(*blind)),
            short_pages=sum(it.is_page_short for it in pages) if pages else None,
        )
        return self.shown.model_copy(update={"figures": figures})


def metrics_among(arms: Sequence[ArmResults]) -> dict[Metric, str]:
    """Each with the name of its workload."""
    parts = (part for arm in arms for part in arm.workloads.items())
    return {metric: workload for workload, results in parts for metric in results.metrics}


def labels_among(arms: Sequence[ArmResults]) -> dict[str, str]:
    """By metric, what must be said wherever these arms' figures are shown."""
    labels = {}
    for metric, workload in metrics_among(arms).items():
        results = [arm.results(workload) for arm in arms]
        parts = (part for it in results for part in (it.label, it.metric_labels.get(metric.name)))
        if label := "; ".join(dict.fromkeys(filter(None, parts))):
            labels[metric.name] = label
    return labels
