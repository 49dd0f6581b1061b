"""`summary.json`: every derived figure. docs/metrics.md says what each one counts."""

from typing import Any, Literal

from pydantic import model_validator

from trufflebench.record.events import Phase, Record, SandboxKind
from trufflebench.record.gpu import CardUsage, GpuMemorySource
from trufflebench.record.run import FORMAT, BuildRecord, Provider, Scope, Workload
from trufflebench.workloads.trials.summary import TrialsSummary

ArmStatus = Literal["ok", "void", "failed"]
TaskStatus = Literal["ok", "error", "unavailable", "incomplete", "invalid_snapshot"]
UngradedStatus = Literal["unavailable", "invalid_snapshot"]
PeakSource = Literal["sampled_total_rss", "process_high_water_mark", "call_max_rss"]
StopReason = Literal[
    "complete_evidence", "page_limit", "call_limit", "exhausted", "labeled_source_changed"
]
# The fixed rules by which a lane leaves a query alone.
DeclineRule = Literal[
    "too_long_to_rerank", "too_long_to_embed", "filters_only", "exact_search", "quoted_literal"
]

# The labels steer the replay, so its figures are a best case and no agent's.
NAVIGATION_LABEL = "oracle-assisted navigation replay"


class Usage(Record):
    tool_calls: int
    stdout_bytes: int
    stderr_bytes: int
    latency_seconds: float
    tokenizer: str | None
    emitted_tokens: int | None
    emitted_tokens_lower_bound: int  # over the calls that have an exact count
    token_cost_censored: bool


class Span(Record):
    path: str
    start: int
    end: int


class EvidenceStep(Record):
    """A `show` that delivered verified lines of a labelled file, and the task's totals after it."""

    call: int  # counted from 1 within the attempt
    member: str
    path: str
    spans: list[tuple[int, int]]  # the verified bytes, with touching lines joined
    emitted_tokens: int | None  # null once any call's count is unknown
    label_overlap_count: int
    source_evidenced: int


class TaskRow(Record):
    task_id: str
    corpus: str
    status: TaskStatus
    reason: str | None = None
    attempts: int = 0
    declined_by: list[DeclineRule] = []
    file_recall_at_5: float | None = None
    file_recall_at_10: float | None = None
    reciprocal_rank: float | None = None
    top_1: float | None = None
    hits_emitted: int | None = None
    ranking: list[str | None] = []  # MEMBER/PATH, or null for a hit that names no corpus file
    page_complete: bool | None = None
    has_next_page: bool | None = None
    metadata_discovered: int | None = None
    source_evidenced: int | None = None
    source_evidenced_within_limits: int | None = None
    label_overlap_count: int | None = None
    label_overlap_recall: float | None = None
    relevant_total: int
    missed_evidence: list[Span] = []
    evidence: list[EvidenceStep] = []
    absent_fields: list[str] = []
    limits_exceeded: list[str] = []
    over_budget_responses: int = 0
    search_seconds: float | None = None
    search_timed_out: bool = False
    usage: Usage | None = None


class Latency(Record):
    requests: int  # those that the percentiles cover
    p50_seconds: float | None
    p95_seconds: float | None
    maximum_seconds: float | None
    errors: int
    nonready_responses: int


class RetrievalSummary(Record):
    graded_tasks: int = 0
    snapshot_invalid: int = 0
    mean_file_recall_at_5: float | None = None
    mean_file_recall_at_10: float | None = None
    mrr: float | None = None
    top_1: float | None = None
    mean_hits_emitted: float | None = None
    misses: int | None = None
    unavailable: int | None = None
    errors: int | None = None
    truncated_searches: int | None = None
    declined_tasks: int | None = None
    metadata_discovered: int | None = None
    source_evidenced: int | None = None
    label_overlap_count: int | None = None
    relevant_total: int | None = None
    mean_latency_seconds: float | None = None
    search_latency: Latency | None = None
    usage: Usage | None = None
    tasks: list[TaskRow]


class ReadyTimes(Record):
    """The requests that were ready, and those that timed out, since no hang may look fast."""

    requests: int
    p50_seconds: float | None
    p95_seconds: float | None
    maximum_seconds: float | None
    seconds: list[float]  # in the order made


class LatencySeries(Latency):
    """Requests of one kind, over all rounds. The percentiles include those that failed."""

    over_budget_responses: int | None  # null without a tokenizer
    p95_limit_seconds: float | None  # null, like `passed`, for a series outside the gates
    passed: bool | None
    seconds: list[float]  # in the order made
    ready: ReadyTimes
    root_limit_refusals: int | None = None  # among the responses that were not ready
    declined_responses: int | None = None  # among the ready ones

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        """A summary without `ready` has those times only if no request was unready."""
        if not isinstance(stored, dict) or "ready" in stored:
            return stored
        unknown = dict.fromkeys(ReadyTimes.model_fields) | {"requests": 0, "seconds": []}
        return stored | {"ready": unknown if stored.get("nonready_responses") else stored}


class LatencySummary(Record):
    first_seen: LatencySeries
    serial: LatencySeries
    concurrent: LatencySeries
    clients: int
    waves: int
    start_spread_seconds: list[float]  # for each wave, from its first client's start to its last's
    # Null for a round with a failed or unready request, since that one may have been quick.
    serial_median_seconds_by_round: list[float | None]
    passed: bool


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
    declined_by: list[DeclineRule] = []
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


class PhaseResources(Record):
    seconds: float
    samples: int
    peak_rss_bytes: int | None
    peak_rss_source: PeakSource | None
    pss_bytes: int | None
    cpu_seconds: float | None
    cpu_source: str | None
    cgroup_peak_bytes: int | None
    cgroup_anonymous_bytes: int | None
    cgroup_file_bytes: int | None
    gpus: dict[str, CardUsage]  # by UUID
    unknown: dict[str, str]


class Resources(Record):
    """The headline figures are those of the `measure` phase."""

    peak_rss_bytes: int | None = None
    peak_rss_source: PeakSource | None = None
    cpu_seconds: float | None = None
    peak_gpu_memory_bytes: int | None = None
    peak_gpu_memory_source: GpuMemorySource | None = None
    gpu_energy_joules: float | None = None
    gpu_idle_energy_joules: float | None = None
    gpu_joules_per_query: float | None = None  # all of that energy, over the searches made in it
    unknown: dict[str, str] = {}
    phases: dict[Phase, PhaseResources] = {}


class CheckRow(Record):
    name: str
    passed: bool
    detail: str


class ArmSummary(Record):
    status: ArmStatus
    reason: str | None
    build: BuildRecord
    semantic: bool
    rerank: bool
    provider: Provider | None
    index_reused: bool | None
    index_seeded_from: str | None
    index_continued: bool = False  # from an earlier run's unfinished embedding
    index_bytes: int | None = None
    checks: list[CheckRow]
    warnings: list[str]
    other_runs: list[str] = []  # those that were on this host while it was measured
    retrieval: RetrievalSummary | None  # each is null if the run did not have that workload
    navigation: NavigationSummary | None = None
    latency: LatencySummary | None = None  # also null for an arm that is not ok
    trials: TrialsSummary | None = None
    resources: Resources


class Summary(Record):
    format: Literal[1] = FORMAT
    label: str | None
    split: str
    held_out_claim: bool
    manifest_sha256: str
    scope: Scope
    corpora: list[str]
    absent_corpora: list[str]
    sandbox: SandboxKind
    rounds: int
    workloads: list[Workload] = ["retrieval"]
    selected_tasks: int = 0  # void ones included
    tokenizer: str | None
    void_tasks: dict[str, str]
    arms: dict[str, ArmSummary]

    @property
    def passed(self) -> bool:
        return not self.void_tasks and all(
            arm.status == "ok" and (arm.latency is None or arm.latency.passed)
            for arm in self.arms.values()
        )
