"""The trials' part of `summary.json`. docs/trials.md says what each figure counts."""

from trufflebench.record.events import Record
from trufflebench.workloads.trials.bill import Prices
from trufflebench.workloads.trials.events import ModelUsage, Outcome, SolverArm
from trufflebench.workloads.trials.options import AgentKind, TrialsConfig

SCRIPTED_LABEL = "scripted policy, not an agent"


class AgentRecord(Record):
    kind: AgentKind
    model: str | None = None
    reasoning_effort: str | None = None
    image_id: str | None = None
    version: str | None = None  # of a recipe's program, and of the recipe
    prices: Prices | None = None

    @property
    def label(self) -> str:
        """What must stand beside its figures."""
        if self.kind == "scripted":
            return SCRIPTED_LABEL
        name = self.kind if self.kind.endswith("agent") else f"{self.kind} agent"
        return name + (f" {self.model}" if self.model else "")

    @property
    def identity(self) -> str:
        """Two runs that differ in this had different agents."""
        effort = self.reasoning_effort and f"effort {self.reasoning_effort}"
        image = self.image_id and f"image {self.image_id.removeprefix('sha256:')[:12]}"
        return ", ".join(filter(None, (self.label, self.version, effort, image)))


class TrialsRecord(Record):
    """The keys that trials add to `run.json`."""

    trials: TrialsConfig = TrialsConfig()
    agent: AgentRecord | None = None


class TrialBudget(Record):
    """As in upstream's agent_result.json."""

    admitted_attempts: int
    logged_attempts: int  # refusals included
    emitted_tool_tokens: int
    elapsed_through_last_call_seconds: float


class VerbatimEvidence(Record):
    """The labelled lines that were delivered. Lines that could be from anywhere are left out."""

    lines_seen: int
    lines_total: int
    line_recall: float | None  # null if no labelled line can be told apart
    labels_seen: int  # by at least one line
    labels_whole: int
    labels_total: int  # those with a line that counts
    tokens_to_first_line: int | None  # through the call that delivered it; null if none did
    tokens_to_all_lines: int | None


class Uptake(Record):
    searches: int  # that the subject's command ran, wherever their output went
    ready_searches: int  # that gave a page with all of the arm's lanes ready


class TrialRow(Record):
    trial: str
    task_id: str
    solver_arm: SolverArm
    repeat: int
    rerun: int  # 0 for the original, which alone is in the totals
    outcome: Outcome
    reason: str | None
    answer: str | None
    budget: TrialBudget
    model_turns: int | None  # null, like the usage, for an agent that reports none
    model_token_usage: ModelUsage | None  # also null unless every turn reported it
    model_cost: float | None = None  # in dollars; also null without prices
    evidence: VerbatimEvidence | None  # null if it did not run, or its task or arm is not valid
    uptake: Uptake | None  # null for ordinary tools
    run_by: str | None = None  # the arm whose journal holds it, if it is shared and that is another
    replaced: list[str] = []  # how the host lost each earlier try, which is in no figure


class SolverArmTotals(Record):
    """As assigned: over the originals, whatever their outcome."""

    trials: int
    outcomes: dict[Outcome, int]
    replaced_trials: int = 0  # those that were run again, because the host lost a try
    mean_line_recall: float | None
    lines_seen: int
    lines_total: int
    labels_seen: int
    labels_whole: int
    labels_total: int
    trials_with_evidence: int
    mean_tokens_to_first_line: float | None  # over the trials with evidence
    admitted_attempts: int
    emitted_tool_tokens: int
    model_token_usage: ModelUsage | None
    model_cost: float | None = None
    uptake_trials: int | None  # those with a ready search; null for ordinary tools


class TrialsSummary(Record):
    label: str  # the agent's
    agent: AgentRecord
    seed: int
    repeats: int
    solver_arms: dict[SolverArm, SolverArmTotals]  # empty for an arm that is not ok
    trials: list[TrialRow]  # in the order assigned
