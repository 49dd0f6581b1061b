"""An arm's trials with their scores, and each task's values over them."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

from trufflebench.report.comparison_wording import counted
from trufflebench.verdicts.metrics import Metric, TaskResult, WorkloadResults
from trufflebench.workloads.trials.answers.agreement import is_disputed
from trufflebench.workloads.trials.answers.scores import (
    FULL_MARKS,
    MODEL_GRADED,
    AnswerGrader,
    Mark,
    RunMarks,
    counted_score,
    counting,
)
from trufflebench.workloads.trials.bill import BILL_METRICS, bill_values
from trufflebench.workloads.trials.events import ASSISTED, LOST, SolverArm, outcome_text
from trufflebench.workloads.trials.summary import (
    SCRIPTED_LABEL,
    TrialRow,
    TrialsSummary,
)

# Outcomes that end a trial before it has answered, and so save tokens.
CUT_SHORT = (
    *("no_answer", "refused", "turn_limit", "ignored_refusal", "timeout", "token_limit"),
    *("crashed", "sandbox_lost", *LOST),
)
# These stop the agent, perhaps during a request whose tokens are billed and never reported.
_STOPPED = ("timeout", "ignored_refusal")

ANSWER_SCORE = Metric("score", "Answer score", full_marks=FULL_MARKS)
LINE_RECALL = Metric("line_recall", "Labelled lines seen")
TOOL_TOKENS = Metric("emitted_tool_tokens", "Tool tokens per trial", "cost", spent_by="trial")
METRICS = (ANSWER_SCORE, LINE_RECALL, *BILL_METRICS, TOOL_TOKENS)
# Only assisted trials have it, so it tells arms apart and is no part of an effect.
UPTAKE = Metric("uptake", "Uptake", by_default="shown")
ARM_METRICS = (*METRICS, UPTAKE)
WORKLOAD = "trials"


class ScoredTrial(TrialRow):
    score: int | float | None = None  # null until graded; 0, by no grader, if it gave no answer
    assessment: str | None = None
    grader: AnswerGrader | None = None  # the first of those who count
    marks: list[Mark] = []  # every grader's

    @property
    def graded_by(self) -> str:
        return " and ".join(it.grader.label for it in counting(self.marks))

    def facts(self) -> Iterator[str]:
        yield outcome_text(self.outcome)
        if self.score is None:
            yield "unscored"
        else:
            by = f" by {self.graded_by}" if self.marks else ""
            yield f"score {self.score:.3g} of {FULL_MARKS}{by}"
        if is_disputed(self.marks):
            yield "disputed"
        if self.evidence and self.evidence.lines_total:
            lines = counted(self.evidence.lines_total, "labelled line")
            yield f"{self.evidence.lines_seen} of {lines} seen"
        yield counted(self.budget.admitted_attempts, "call")
        yield counted(self.budget.emitted_tool_tokens, "token")
        if self.model_token_usage:
            yield counted(self.model_token_usage.total_tokens, "model token")
        if self.model_cost is not None:
            yield f"${self.model_cost:,.4f}"
        if self.uptake:
            yield f"{self.uptake.ready_searches} of {self.uptake.searches} searches ready"
        if self.replaced:
            yield f"try {len(self.replaced) + 1}, as the host lost the earlier ones"
        if self.rerun:
            yield "a rerun, in no figure"


@dataclass(frozen=True, kw_only=True)
class ArmTrials(WorkloadResults):
    summary: TrialsSummary
    trials: list[ScoredTrial]  # those of valid tasks, with their reruns
    marks: RunMarks

    @property
    def originals(self) -> list[ScoredTrial]:
        return [it for it in self.trials if not it.rerun]

    @property
    def unscored(self) -> int:
        return sum(it.score is None for it in self.originals)

    @property
    def lower_bounds(self) -> list[str]:
        return [
            name for name in self.means if any(name in it.censored for it in self.tasks.values())
        ]

    def only(self, tasks: Container[str]) -> Self:
        trials = [it for it in self.trials if it.task_id in tasks]
        return replace(super().only(tasks), trials=trials)

    def of(self, solver_arm: SolverArm) -> "ArmTrials":
        """With the values of that solver arm's original trials, whatever their outcome.

        No task has a score until all have, so that a partial mean is never shown.
        """
        repeats: dict[str, list[ScoredTrial]] = defaultdict(list)
        for trial in self.originals:
            if trial.solver_arm == solver_arm:
                repeats[trial.task_id].append(trial)
        lineless = {it.task_id for it in self.trials if it.evidence and not it.evidence.lines_total}
        is_scored = not self.unscored
        tasks = {
            task: _mean_of(trials, is_scored=is_scored, has_lines=task not in lineless)
            for task, trials in repeats.items()
        }
        lacking = (
            {} if is_scored else {ANSWER_SCORE.name: "the answers of {arm} are not all scored."}
        )
        lacking |= {it.name: "it is not known for every trial of {arm}." for it in BILL_METRICS}
        return replace(self, tasks=tasks, lacking=lacking)


def score_trials(
    arm: str,
    summary: TrialsSummary,
    void_tasks: Container[str],
    marks: RunMarks,
) -> ArmTrials:
    """The tasks' values come from the assisted trials, since only those use the arm."""
    trials = [
        _scored(row, marks.of(arm, row)) for row in summary.trials if row.task_id not in void_tasks
    ]
    by_model = any(it.grader and it.grader.is_model and not it.rerun for it in trials)
    counted_marks = [it for given in marks.by_answer.values() for it in counting(given)]
    graders = ", ".join(sorted({it.grader.label for it in counted_marks}))
    if graders and marks.own_rubric:
        graders += f", by the rubric {marks.own_rubric[:8]}"
    is_blind = all(it.terms.is_blind for it in counted_marks)
    labels = [*([MODEL_GRADED] if by_model else []), *([] if is_blind else ["not blind"])]
    setting = {"agent": summary.agent.identity, "grader": graders}
    setting["price list"] = str(summary.agent.prices or "")
    return ArmTrials(
        metrics=ARM_METRICS,
        label=SCRIPTED_LABEL if summary.agent.kind == "scripted" else None,
        metric_labels={ANSWER_SCORE.name: ", ".join(labels) or None},
        setting={name: value for name, value in setting.items() if value},
        summary=summary,
        trials=trials,
        marks=marks,
    ).of(ASSISTED)


def _scored(row: TrialRow, marks: list[Mark] | None) -> ScoredTrial:
    if marks is None:
        return ScoredTrial(**dict(row), score=0, assessment="It gave no answer.")
    if not marks:
        return ScoredTrial(**dict(row))
    first, *others = counting(marks)
    said = (f"{it.grader.label}: {it.assessment}" for it in (first, *others) if it.assessment)
    return ScoredTrial(
        **dict(row),
        score=counted_score(marks),
        assessment="\n".join(said) if others else first.assessment,
        grader=first.grader,
        marks=marks,
    )


def _mean_of(trials: Sequence[ScoredTrial], *, is_scored: bool, has_lines: bool) -> TaskResult:
    values = {TOOL_TOKENS.name: fmean(it.budget.emitted_tool_tokens for it in trials)}
    if is_scored:
        values[ANSWER_SCORE.name] = fmean(it.score or 0 for it in trials)
    if has_lines:  # a trial that never ran saw none of them
        seen = ((it.evidence.line_recall or 0) if it.evidence else 0 for it in trials)
        values[LINE_RECALL.name] = fmean(seen)
    if trials[0].solver_arm == ASSISTED:
        values[UPTAKE.name] = fmean(bool(it.uptake and it.uptake.ready_searches) for it in trials)
    bills = [bill_values(it.model_token_usage, it.model_cost) for it in trials]
    billed = [name for name in bills[0] if all(name in it for it in bills)]
    values |= {name: fmean(it[name] for it in bills) for name in billed}
    return TaskResult(
        values,
        censored=frozenset(billed if any(it.outcome in _STOPPED for it in trials) else ()),
        undefined=frozenset(() if has_lines else [LINE_RECALL.name]),
        failed=any(it.outcome in CUT_SHORT for it in trials),
    )
