"""An arm's trials with their scores, and each solver arm's result on each task."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from trufflebench.verdicts.comparison import ScoredTrial
from trufflebench.verdicts.metrics import ANSWER_SCORE, LINE_RECALL, TOOL_TOKENS
from trufflebench.verdicts.task_result import TaskResult
from trufflebench.workloads.trials.answers.scores import (
    MODEL_GRADED,
    AnswerSource,
    Score,
    source_of,
)
from trufflebench.workloads.trials.events import SolverArm
from trufflebench.workloads.trials.summary import TrialRow, TrialsSummary

# Outcomes that end a trial early through no choice of the agent's, and so save tokens.
CUT_SHORT = ("crashed", "endpoint_error", "sandbox_lost", "interrupted", "not_run")


@dataclass(frozen=True)
class ArmTrials:
    summary: TrialsSummary
    trials: list[ScoredTrial]  # those of valid tasks, with their reruns

    @property
    def originals(self) -> list[ScoredTrial]:
        return [it for it in self.trials if not it.rerun]

    @property
    def unscored(self) -> int:
        return sum(it.score is None for it in self.originals)

    @property
    def score_labels(self) -> tuple[str, ...]:
        by_model = any(it.grader and it.grader.is_model for it in self.originals)
        return (MODEL_GRADED,) if by_model else ()

    def results(self, solver_arm: SolverArm) -> dict[str, TaskResult]:
        """As assigned. No task has a score until all have, or a part would pass for the whole."""
        repeats: dict[str, list[ScoredTrial]] = defaultdict(list)
        for trial in self.originals:
            if trial.solver_arm == solver_arm:
                repeats[trial.task_id].append(trial)
        lineless = {it.task_id for it in self.trials if it.evidence and not it.evidence.lines_total}
        is_scored = not self.unscored
        return {
            task: _mean_of(trials, is_scored=is_scored, has_lines=task not in lineless)
            for task, trials in repeats.items()
        }


def score_trials(
    arm: str,
    summary: TrialsSummary,
    void_tasks: Iterable[str],
    scores: Mapping[AnswerSource, Score],
) -> ArmTrials:
    void = set(void_tasks)
    trials = [_scored(arm, row, scores) for row in summary.trials if row.task_id not in void]
    return ArmTrials(summary, trials)


def _scored(arm: str, row: TrialRow, scores: Mapping[AnswerSource, Score]) -> ScoredTrial:
    if (source := source_of(arm, row)) is None:
        return ScoredTrial(**dict(row), score=0, assessment="It gave no answer.")
    if (it := scores.get(source)) is None:
        return ScoredTrial(**dict(row))
    return ScoredTrial(**dict(row), score=it.score, assessment=it.assessment, grader=it.grader)


def _mean_of(trials: Sequence[ScoredTrial], *, is_scored: bool, has_lines: bool) -> TaskResult:
    values = {TOOL_TOKENS.name: fmean(it.budget.emitted_tool_tokens for it in trials)}
    if is_scored:
        values[ANSWER_SCORE.name] = fmean(it.score or 0 for it in trials)
    if has_lines:  # a trial that never ran saw none of them
        seen = ((it.evidence.line_recall or 0) if it.evidence else 0 for it in trials)
        values[LINE_RECALL.name] = fmean(seen)
    return TaskResult(
        values,
        undefined=frozenset(() if has_lines else [LINE_RECALL.name]),
        failed=any(it.outcome in CUT_SHORT for it in trials),
    )
