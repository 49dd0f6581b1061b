"""The effect of an arm: its assisted trials against its ordinary ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from trufflebench.record.events import Record
from trufflebench.verdicts.arms import ArmResults
from trufflebench.verdicts.comparison import Comparison, MetricComparison, TaskChange, Withheld
from trufflebench.verdicts.task_changes import task_changes
from trufflebench.verdicts.verdicts import judge, with_quality
from trufflebench.workloads.trials.answers.agreement import Agreement, agreements
from trufflebench.workloads.trials.answers.scores import (
    AnswerGrader,
)
from trufflebench.workloads.trials.events import ASSISTED, ORDINARY, SOLVER_ARMS, SolverArm
from trufflebench.workloads.trials.results import (
    ANSWER_SCORE,
    METRICS,
    WORKLOAD,
    ArmTrials,
    ScoredTrial,
)
from trufflebench.workloads.trials.summary import (
    AgentRecord,
    SolverArmTotals,
)


class GraderEffect(Record):
    grader: AnswerGrader
    answers: int
    means: dict[SolverArm, float] | None  # null unless the grader scored every answer


def _grader_effects(trials: ArmTrials) -> Iterator[GraderEffect]:
    graders = {it.grader for trial in trials.originals for it in trial.marks}
    for grader in sorted(graders, key=lambda it: it.rank):
        own = []
        for trial in trials.originals:
            score = next((it.score for it in trial.marks if it.grader == grader), None)
            own.append(trial.model_copy(update={"score": score}) if trial.marks else trial)
        alone = replace(trials, trials=own)
        means = {it: alone.of(it).means.get(ANSWER_SCORE.name, 0) for it in SOLVER_ARMS}
        answers = sum(bool(it.marks) and it.score is not None for it in own)
        yield GraderEffect(grader=grader, answers=answers, means=None if alone.unscored else means)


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
    graders: list[GraderEffect]
    agreement: list[Agreement]
    own_rubric: str | None  # its SHA-256
    scores_by_other_rubrics: int  # which are in no figure
    instructions_sha256: str | None  # null for the built-in description of the tool
    means: dict[SolverArm, dict[str, float]]  # by metric
    lower_bounds: dict[SolverArm, list[str]]  # the means that leave out some tokens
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
                graders=list(_grader_effects(trials)),
                agreement=agreements(it.marks for it in trials.originals),
                own_rubric=trials.marks.own_rubric,
                scores_by_other_rubrics=trials.marks.by_other_rubrics,
                instructions_sha256=arm.shown.instructions_sha256,
                means={ORDINARY: trials.of(ORDINARY).means, ASSISTED: trials.means},
                lower_bounds={it: trials.of(it).lower_bounds for it in (ORDINARY, ASSISTED)},
                totals=trials.summary.solver_arms,
                comparisons=with_quality(
                    [rows[number] for rows, _ in judged if number in rows],
                    arm.origin.headline or ANSWER_SCORE.name,
                ),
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
