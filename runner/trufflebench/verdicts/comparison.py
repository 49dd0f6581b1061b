"""A comparison of arms with a baseline, as `compare --json` prints it. See docs/compare.md."""

from typing import Literal

from pydantic import Field

from trufflebench.record.events import Record
from trufflebench.record.gpu import GpuMemorySource
from trufflebench.record.run import FORMAT, BuildRecord, RunRecord
from trufflebench.record.summary import ArmStatus, ArmSummary
from trufflebench.workloads.trials.answers.scores import Grader
from trufflebench.workloads.trials.events import SolverArm
from trufflebench.workloads.trials.summary import AgentRecord, SolverArmTotals, TrialRow

Verdict = Literal["better", "worse", "cannot_tell"]
Family = Literal["retrieval", "navigation", "agents", "latency"]


class Figures(Record):
    """An arm's headline. All are null for an arm that is not ok."""

    means: dict[str, float] = {}  # by metric, over the tasks compared
    lower_bounds: list[str] = []  # the metrics whose mean takes in a censored count
    declined_tasks: int | None = None  # of the arm's own tasks, those that lacked a lane by rule
    navigation_tokens: float | None = None  # a task; null if a count is censored or a task left out
    search_p50_seconds: float | None = None
    search_p95_seconds: float | None = None
    serial_p50_seconds: float | None = None
    serial_p95_seconds: float | None = None
    concurrent_p95_seconds: float | None = None
    latency_passed: bool | None = None
    peak_rss_bytes: int | None = None
    index_bytes: int | None = None
    peak_gpu_memory_bytes: int | None = None
    peak_gpu_memory_source: GpuMemorySource | None = None
    gpu_joules_per_query: float | None = None


class ComparedArm(Record):
    name: str  # unique within the comparison
    name_in_source: str  # in a run, also the folder of its events and samples
    source: str  # the run's directory, or upstream's file
    status: ArmStatus
    reason: str | None = None
    build: BuildRecord | None = None
    figures: Figures = Figures()
    # For reports, and not in the JSON. Null for upstream's files, and where unreadable.
    run: RunRecord | None = Field(default=None, exclude=True)
    summary: ArmSummary | None = Field(default=None, exclude=True)


class MetricComparison(Record):
    baseline: str
    arm: str
    metric: str
    family: Family
    label: str | None = None  # what must be said wherever this figure is shown
    n: int  # tasks, or rounds for a timing
    difference: float  # the arm less the baseline; for a timing, the mean log ratio
    interval: tuple[float | None, float | None]  # an unbounded end is null
    confidence: float  # above 0.95 where Holm's correction asks more of this arm
    p_value: float
    p_adjusted: float
    exact: bool
    verdict: Verdict
    n_for_any_verdict: int  # with fewer, no outcome could be significant
    detectable_difference: float | None = None  # this and the next come with `cannot_tell`
    n_needed: int | None = None


class Withheld(Record):
    """A verdict that the data cannot honestly give."""

    baseline: str
    arm: str
    metric: str
    reason: str


class TaskChange(Record):
    """A task that an arm did better or worse on. One that is `mixed` had some of each."""

    baseline: str
    arm: str
    family: Family
    task_id: str
    outcome: Literal["won", "lost", "mixed"]
    scores: dict[str, tuple[float, float]]  # those that differ: the baseline's, then the arm's
    score_labels: dict[str, str] = {}  # what must be said beside those scores
    labels_lost: list[str]
    labels_gained: list[str]
    baseline_ranking: list[str | None] | None  # null where the source keeps no rankings
    arm_ranking: list[str | None] | None


class ScoredTrial(TrialRow):
    score: int | None = None  # null until it is graded; 0, by no grader, if it gave no answer
    assessment: str | None = None
    grader: Grader | None = None


class TrialEffect(Record):
    """One arm's assisted trials against its ordinary ones, as assigned: no rerun is in a figure."""

    arm: str
    label: str  # the agent's, which must stand beside all of these figures
    agent: AgentRecord
    tasks: int
    repeats: int
    assisted_trials: int
    uptake_trials: int  # those of them that searched through the arm, ready
    unscored_trials: int  # while there is one, no score is averaged or compared
    score_label: str | None
    means: dict[SolverArm, dict[str, float]]  # by metric
    totals: dict[SolverArm, SolverArmTotals]
    comparisons: list[MetricComparison]
    withheld: list[Withheld]
    task_changes: list[TaskChange]
    trials: list[ScoredTrial]


class Passage(Record):
    title: str
    text: str


class TrialTranscript(Record):
    arm: str
    trial: str
    heading: str
    passages: list[Passage]


class Comparison(Record):
    format: Literal[1] = FORMAT
    split: str  # several, joined by " + ", if the manifests differ in it
    held_out_claim: bool
    tasks: int  # those valid in every arm that is ok
    baseline: str
    drift: list[str] = []  # what differs between the sources; any entry marks the whole result
    arms: list[ComparedArm]  # the baseline is first
    comparisons: list[MetricComparison] = []
    withheld: list[Withheld] = []
    task_changes: list[TaskChange] = []
    metric_labels: dict[str, str] = {}  # what must be said wherever a metric's figures are shown
    trials: list[TrialEffect] = []
    transcripts: list[TrialTranscript] = []  # those that were asked for
    unreadable: list[str] = []  # what is wrong with the sources, and is therefore left out
    warnings: list[str] = []
    notes: list[str] = []
    gate_failures: list[str] = []
