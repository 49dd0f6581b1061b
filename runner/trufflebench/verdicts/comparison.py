"""A comparison of arms with a baseline, as `compare --json` prints it. See docs/compare.md."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from trufflebench.record.events import Record
from trufflebench.record.run import BuildRecord, RunRecord
from trufflebench.record.summary import ArmStatus, ArmSummary
from trufflebench.record.task_set import TaskSet
from trufflebench.verdicts.metrics import DEFAULT_HEADLINE, Metric
from trufflebench.verdicts.ranking import Ranking

Verdict = Literal["better", "worse", "cannot_tell"]
Claim = Literal["these_corpora", "corpora_like_them"]


class Figures(Record):
    """An arm's headline, to which each workload adds keys. All are null unless the arm is ok."""

    model_config = ConfigDict(extra="allow")

    means: dict[str, float] = {}  # by metric, over the tasks compared
    lower_bounds: list[str] = []  # the metrics whose mean takes in a censored count
    query_blind: dict[str, float] = {}  # the means of a ranking that never reads the query
    short_pages: int | None = None  # those that a budget ended before the tenth hit


class ComparedArm(Record):
    name: str  # unique within the comparison
    name_in_source: str  # in a run, also the folder of its events and samples
    source: str  # the run's directory, or upstream's file
    status: ArmStatus
    reason: str | None = None
    build: BuildRecord | None = None
    instructions_sha256: str | None = None  # of its own description of the tool, for agents
    stand_ins: dict[str, str] = {}  # the models that took the place of its recipe's own
    figures: Figures = Figures()
    # For reports, and not in the JSON. Null for upstream's files, and where unreadable.
    run: RunRecord | None = Field(default=None, exclude=True)
    summary: ArmSummary | None = Field(default=None, exclude=True)
    has_tasks_left_out: bool = Field(default=False, exclude=True)


class Group(Record):
    """The compared tasks of one corpus, language or category."""

    by: str
    name: str
    tasks: int
    figures: dict[str, Figures]  # by arm


class CorpusDifference(Record):
    n: int  # tasks
    difference: float


class MetricComparison(Record):
    baseline: str
    arm: str
    metric: str
    workload: str
    label: str | None = None  # what must be said wherever this figure is shown
    n: int  # tasks, or rounds for a timing
    clusters: int  # how many of those are independent: related tasks count as one
    means: tuple[float, float] | None  # the baseline's, then the arm's; null for a timing
    difference: float  # the arm less the baseline; for a timing, the mean log ratio
    interval: tuple[float | None, float | None]  # an unbounded end is null
    confidence: float  # above 0.95 where Holm's correction asks more of this arm
    p_value: float
    p_adjusted: float
    exact: bool
    verdict: Verdict
    holds_for: Claim | None  # null with `cannot_tell`
    by_corpus: dict[str, CorpusDifference]  # empty for a timing, or with no manifest
    n_for_any_verdict: int  # with fewer clusters, no outcome could be significant
    detectable_difference: float | None = None  # this and the next come with `cannot_tell`
    n_needed: int | None = None
    definition: Metric = Field(exclude=True)
    could_be_worse: bool = Field(exclude=True)  # whether any outcome could have had that verdict
    # For a cost or a timing, the same arms' rows on quality that must be read beside it.
    quality: "list[MetricComparison]" = Field(default=[], exclude=True)

    @property
    def title(self) -> str:
        return self.definition.titled(self.label)

    @property
    def paired_by(self) -> str:
        return "round" if self.definition.kind == "timing" else "task"


class Withheld(Record):
    """A verdict that the data cannot honestly give."""

    baseline: str
    arm: str
    metric: str
    reason: str
    title: str = Field(exclude=True)  # the metric's, with its label
    fails_guard: bool = Field(default=False, exclude=True)  # a guarded metric, not measured alike


class QuotedLabel(Record):
    """A label of a task that was lost. Its lines are null if the run did not keep its file."""

    file: str
    span: tuple[int, int] | None  # bytes; null for a whole file
    lines: tuple[int, int] | None
    source: list[str]  # the first of those lines
    # Why each side did not show it whole: a kind of miss, or "unknown". Null if it did show it.
    baseline_miss: str | None = None
    arm_miss: str | None = None


class TaskChange(Record):
    """A task that an arm did better or worse on. One that is `mixed` had some of each."""

    baseline: str
    arm: str
    workload: str
    task_id: str
    outcome: Literal["won", "lost", "mixed"]
    scores: dict[str, tuple[float, float]]  # those that differ: the baseline's, then the arm's
    score_labels: dict[str, str] = {}  # what must be said beside those scores
    labels_lost: list[str]
    labels_gained: list[str]
    baseline_ranking: list[str | None] | None  # null where the source keeps no rankings
    arm_ranking: list[str | None] | None
    baseline_hit_lines: list[tuple[int, int] | None] = []  # of each hit, where they are kept
    arm_hit_lines: list[tuple[int, int] | None] = []
    # These explain a change that is not `won`, where its source has them.
    query: str | None = None
    labels: list[QuotedLabel] = []
    remarks: list[str] = []
    bisect_command: list[str] | None = None
    # For reports and gates, and not in the JSON.
    score_titles: dict[str, str] = Field(exclude=True)
    workload_label: str | None = Field(exclude=True)
    has_lost_a_label: bool = Field(exclude=True)


class TableRow(NamedTuple):
    title: str
    cells: Sequence[str]  # one for each column
    # The rest describes a cost that the report quotes beside a finding, and charts.
    group: str | None = None
    unit: str = ""
    values: Sequence[float | None] = ()
    key: str | None = None
    is_stand_in: bool = False


class Effect(Record):
    """A workload's comparison within one arm, between two conditions. It is not in the JSON."""

    workload: str
    arm: str
    label: str  # what must be said beside all of its figures
    conditions: tuple[str, str]  # the control, then the treatment
    means: tuple[dict[str, float], dict[str, float]]
    comparisons: list[MetricComparison]
    task_changes: list[TaskChange]
    heading: str
    in_words: tuple[str, str]  # the conditions, as a finding names them
    basis: str
    remark: str
    is_in_doubt: bool  # then the remark says why
    rows: list[TableRow]
    notes: list[str]
    hint: str  # how to see more in the terminal
    link: str  # the text of the link to the workload's section of the report


class Passage(Record):
    title: str
    text: str


class TrialTranscript(Record):
    arm: str
    trial: str
    heading: str
    passages: list[Passage]


class Comparison(Record):
    """A workload may add a key, under its own name."""

    model_config = ConfigDict(extra="allow")

    format: Literal[1] = 1
    split: str  # several, joined by " + ", if the manifests differ in it
    held_out_claim: bool
    tasks: int  # those valid in every arm that is ok
    excluded_tasks: list[str] = []  # on request
    task_sets: list[TaskSet] = []  # the public sets that the tasks come from
    baseline: str
    headline: str = DEFAULT_HEADLINE  # the metric that reports lead with, and gates use by default
    tested: list[str] = Field(default=[], exclude=True)  # by default, or since they were asked for
    drift: list[str] = []  # what differs between the sources; any entry marks the whole result
    arms: list[ComparedArm]  # the baseline is first
    comparisons: list[MetricComparison] = []
    withheld: list[Withheld] = []
    ranking: Ranking | None = None  # null unless two arms have a score
    groups: list[Group] = []
    query_blind: list[MetricComparison] = []  # each arm against that ranking
    query_blind_warnings: list[str] = Field(default=[], exclude=True)  # also among `warnings`
    task_changes: list[TaskChange] = []
    unjudged_tasks: list[str] = []  # those that are void, or that only the baseline's run had
    metric_labels: dict[str, str] = {}  # what must be said wherever a metric's figures are shown
    effects: list[Effect] = Field(default=[], exclude=True)
    transcripts: list[TrialTranscript] = []  # those that were asked for
    unreadable: list[str] = []  # what is wrong with the sources, and is therefore left out
    warnings: list[str] = []
    notes: list[str] = []
    gate_failures: list[str] = []
