"""What having the subject did for an agent: within each arm, assisted trials against ordinary."""

from collections.abc import Sequence
from dataclasses import replace

from trufflebench.record.events import Record
from trufflebench.verdicts.arms import ArmResults
from trufflebench.verdicts.comparison import Comparison, MetricComparison, TaskChange, Withheld
from trufflebench.verdicts.task_changes import task_changes
from trufflebench.verdicts.verdicts import judge
from trufflebench.workloads.trials.events import ASSISTED, ORDINARY, SolverArm
from trufflebench.workloads.trials.results import ANSWER_SCORE, METRICS, ArmTrials, ScoredTrial
from trufflebench.workloads.trials.summary import AgentRecord, SolverArmTotals

WORKLOAD = "trials"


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


def effects_in(comparison: Comparison) -> list[TrialEffect]:
    return getattr(comparison, WORKLOAD, [])


def trial_effects(arms: Sequence[ArmResults], detectable: float) -> list[TrialEffect]:
    """Each arm is its own control, so all of its tasks count, shared with the others or not."""
    results = ((arm, arm.results(WORKLOAD)) for arm in arms)
    tried = [(arm, it) for arm, it in results if isinstance(it, ArmTrials) and it.originals]
    pairs = [(_solver(arm, it, ORDINARY), _solver(arm, it, ASSISTED)) for arm, it in tried]
    judged = [judge(metric, WORKLOAD, pairs, detectable) for metric in METRICS]
    effects = []
    for number, (arm, trials) in enumerate(tried):
        assigned = [it for it in trials.originals if it.solver_arm == ASSISTED]
        effects.append(
            TrialEffect(
                arm=arm.name,
                label=trials.summary.label,
                agent=trials.summary.agent,
                tasks=len(trials.tasks),
                repeats=trials.summary.repeats,
                assisted_trials=len(assigned),
                uptake_trials=sum(bool(it.uptake and it.uptake.ready_searches) for it in assigned),
                unscored_trials=trials.unscored,
                score_label=trials.metric_labels[ANSWER_SCORE.name],
                means={ORDINARY: trials.of(ORDINARY).means, ASSISTED: trials.means},
                totals=trials.summary.solver_arms,
                comparisons=[rows[number] for rows, _ in judged if number in rows],
                withheld=[rows[number] for _, rows in judged if number in rows],
                task_changes=task_changes(*pairs[number]),
                trials=trials.trials,
            )
        )
    return effects


def _solver(arm: ArmResults, trials: ArmTrials, solver_arm: SolverArm) -> ArmResults:
    """Without the agent's label, which the effect carries once for all of its figures."""
    shown = arm.shown.model_copy(update={"name": solver_arm})
    return ArmResults(shown, arm.origin, {WORKLOAD: replace(trials.of(solver_arm), label=None)})
