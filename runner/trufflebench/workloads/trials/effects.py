"""What having trufflepig did for an agent: within each arm, assisted trials against ordinary."""

from collections.abc import Sequence
from dataclasses import replace

from trufflebench.verdicts.arms import ArmResults
from trufflebench.verdicts.comparison import TrialEffect
from trufflebench.verdicts.metrics import ANSWER_SCORE, METRICS
from trufflebench.verdicts.task_changes import task_changes
from trufflebench.verdicts.verdicts import judge_pairs, means_of
from trufflebench.workloads.trials.events import ASSISTED, ORDINARY, SolverArm
from trufflebench.workloads.trials.results import ArmTrials


def trial_effects(arms: Sequence[ArmResults], detectable: float) -> list[TrialEffect]:
    """Each arm is its own control, so all of its tasks count, shared with the others or not."""
    tried = [(arm, arm.trials) for arm in arms if arm.trials and arm.trials.originals]
    pairs = [(_solver(arm, it, ORDINARY), _solver(arm, it, ASSISTED)) for arm, it in tried]
    judged = [
        judge_pairs(it, pairs, detectable) for it in METRICS.values() if it.family == "agents"
    ]
    effects = []
    for number, ((arm, trials), (ordinary, assisted)) in enumerate(zip(tried, pairs, strict=True)):
        assigned = [it for it in trials.originals if it.solver_arm == ASSISTED]
        effects.append(
            TrialEffect(
                arm=arm.name,
                label=trials.summary.label,
                agent=trials.summary.agent,
                tasks=len(assisted.task_ids),
                repeats=trials.summary.repeats,
                assisted_trials=len(assigned),
                uptake_trials=sum(bool(it.uptake and it.uptake.ready_searches) for it in assigned),
                unscored_trials=trials.unscored,
                score_label="; ".join(trials.score_labels) or None,
                means={ORDINARY: means_of(ordinary), ASSISTED: means_of(assisted)},
                totals=trials.summary.solver_arms,
                comparisons=[rows[number] for rows, _ in judged if number in rows],
                withheld=[rows[number] for _, rows in judged if number in rows],
                task_changes=task_changes(ordinary, assisted),
                trials=trials.trials,
            )
        )
    return effects


def _solver(arm: ArmResults, trials: ArmTrials, solver_arm: SolverArm) -> ArmResults:
    return replace(
        arm,
        shown=arm.shown.model_copy(update={"name": solver_arm}),
        tasks={"agents": trials.results(solver_arm)},
        labels={ANSWER_SCORE.name: trials.score_labels},
    )
