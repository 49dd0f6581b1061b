"""`summary.json`: every derived figure. docs/metrics.md says what each one counts."""

from collections.abc import Iterable
from typing import Literal, Self, TypeVar

from trufflebench.record.events import Phase, Record, SandboxKind
from trufflebench.record.gpu import CardUsage, GpuMemorySource
from trufflebench.record.run import FORMAT, BuildRecord, Hardware, Provider, Scope
from trufflebench.record.task_set import TaskSet

_Part = TypeVar("_Part", bound=Record)

ArmStatus = Literal["ok", "void", "failed"]
UngradedStatus = Literal["unavailable", "invalid_snapshot"]

PeakSource = Literal["sampled_total_rss", "process_high_water_mark", "call_max_rss"]


def state_of(status: ArmStatus) -> str:
    """What is said of an arm that is not ok."""
    return "is void" if status == "void" else "failed"


class PhaseResources(Record):
    seconds: float
    samples: int
    peak_memory_bytes: int | None = None
    peak_rss_bytes: int | None
    peak_rss_source: PeakSource | None
    pss_bytes: int | None
    cpu_seconds: float | None
    cpu_source: str | None
    usable_cores: float | None = None
    throttled_seconds: float | None = None
    cgroup_peak_bytes: int | None
    cgroup_anonymous_bytes: int | None
    cgroup_file_bytes: int | None
    gpus: dict[str, CardUsage]  # by UUID
    unknown: dict[str, str]


class Resources(Record):
    """The headline figures are those of the `measure` phase."""

    peak_memory_bytes: int | None = None  # shared pages count once
    peak_rss_bytes: int | None = None  # they count in each process
    peak_rss_source: PeakSource | None = None
    cpu_seconds: float | None = None
    usable_cores: float | None = None
    throttled_seconds: float | None = None
    peak_gpu_memory_bytes: int | None = None
    peak_gpu_memory_source: GpuMemorySource | None = None
    gpu_energy_joules: float | None = None
    gpu_idle_energy_joules: float | None = None
    gpu_joules_per_query: float | None = None  # all of that energy, over the searches made in it
    unknown: dict[str, str] = {}
    phases: dict[Phase, PhaseResources] = {}

    def without(self, figures: Iterable[str], why: str) -> Self:
        """A figure that is null already keeps its own reason."""
        lost = [it for it in figures if getattr(self, it) is not None]
        unknown = self.unknown | dict.fromkeys(lost, why)
        return self.model_copy(update={**dict.fromkeys(lost), "unknown": unknown})


class CheckRow(Record):
    name: str
    passed: bool
    detail: str


class Gated(Record):
    """The base of a workload's part that can fail the run."""

    passed: bool


class ArmSummary(Record):
    """Each workload adds a key for its own part. See `summary_model` in workloads/registry.py."""

    status: ArmStatus
    reason: str | None
    build: BuildRecord
    semantic: bool
    rerank: bool
    provider: Provider | None
    stand_ins: dict[str, str] = {}  # as in its record
    index_reused: bool | None  # whether the index of every snapshot was
    indexes_made: int | None = None  # in this run; null before each snapshot had its own
    index_seeded_from: str | None
    index_continued: bool = False  # from an earlier run's unfinished embedding
    index_bytes: int | None = None
    seals: int = 0  # how many its journals had, so that a later loss of them all is noticed
    checks: list[CheckRow]
    warnings: list[str]
    other_runs: list[str] = []  # those that were on this host while it was measured
    hosts: dict[str, Hardware] = {}  # the nodes of a cluster that measured it
    resources: Resources

    def parts(self, kind: type[_Part]) -> dict[str, _Part]:
        """The parts of this kind, by workload."""
        return {name: part for name, part in self if isinstance(part, kind)}

    def part(self, kind: type[_Part]) -> _Part | None:
        return next(iter(self.parts(kind).values()), None)

    @property
    def failed_gates(self) -> list[str]:
        """The workloads whose limits it did not keep."""
        return [name for name, part in self.parts(Gated).items() if not part.passed]


class Summary(Record):
    format: Literal[1, 2] = FORMAT
    label: str | None
    split: str
    held_out_claim: bool
    manifest_sha256: str
    task_sets: list[TaskSet] = []  # the public sets that its tasks come from
    scope: Scope
    corpora: list[str]
    absent_corpora: list[str]
    sandbox: SandboxKind
    rounds: int
    workloads: list[str] = ["retrieval"]
    selected_tasks: int = 0  # void ones included
    tokenizer: str | None
    void_tasks: dict[str, str]
    arms: dict[str, ArmSummary]

    @property
    def passed(self) -> bool:
        return not self.void_tasks and all(
            arm.status == "ok" and not arm.failed_gates for arm in self.arms.values()
        )
