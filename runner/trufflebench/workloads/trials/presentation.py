"""The trials' metrics, rows, effects and transcripts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from trufflebench.record.run import RunRecord
from trufflebench.record.summary import Summary
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.presentation import Export, GradedRun, Presentation, Section
from trufflebench.report.rows import NO_FIGURE, Row, share
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError, Problems
from trufflebench.verdicts.arms import ArmResults
from trufflebench.verdicts.comparison import Comparison, TaskChange, TrialTranscript
from trufflebench.verdicts.metrics import WorkloadResults
from trufflebench.workloads.trials.agent_result import export_agent_results
from trufflebench.workloads.trials.answers.scores import Score, counting_scores, load_scores
from trufflebench.workloads.trials.effects import TrialEffect, effects_in, trial_effects
from trufflebench.workloads.trials.events import ASSISTED
from trufflebench.workloads.trials.passages import with_transcripts
from trufflebench.workloads.trials.results import METRICS, ArmTrials, ScoredTrial, score_trials
from trufflebench.workloads.trials.summary import SolverArmTotals, TrialsRecord, TrialsSummary
from trufflebench.workloads.trials.wording import SOLVER_ARMS, TOTALS, described


class _TaskTrials(NamedTuple):
    task_id: str
    change: TaskChange | None
    trials: list[tuple[ScoredTrial, TrialTranscript | None]]


def _paired(row: Row[SolverArmTotals]) -> Row[TrialsSummary]:
    def text(part: TrialsSummary) -> str:
        totals = [part.solver_arms.get(name) for name in SOLVER_ARMS]
        return " / ".join(row.text(it) if it else NO_FIGURE for it in totals)

    return Row(row.title, text)


def _uptake(part: TrialsSummary) -> str:
    assisted = part.solver_arms.get(ASSISTED)
    return share(assisted.uptake_trials, assisted.trials) if assisted else NO_FIGURE


class TrialsPresentation(Presentation[TrialsSummary]):
    metrics = METRICS
    rows = (
        Row("Trials", lambda _: "ordinary / assisted"),
        *map(_paired, TOTALS),
        Row("Uptake", _uptake),
    )
    columns = (
        *("trial", "solver_arm", "repeat", "rerun", "score", "graded_by", "line_recall"),
        *("tokens_to_first_line", "ready_searches", "tool_calls", "emitted_tokens"),
    )
    exports = {"agent-result": Export(export_agent_results)}
    has_effects = True
    is_sampled = False
    can_bisect = False  # its scores come from a grader, after the run

    def read(self, run: GradedRun) -> Mapping[str, WorkloadResults]:
        scores = counting_scores(_scores(run))
        return {
            name: score_trials(name, part, run.summary.void_tasks, scores)
            for name, arm in run.summary.arms.items()
            if (part := self.valid_part(arm))
        }

    def sees_unindexed_files(self, record: RunRecord) -> bool:
        return record.own_part(TrialsRecord).agent is not None

    def heading_labels(self, summary: Summary) -> set[str]:
        return {f"trials by a {it.label}" for it in map(self.part, summary.arms.values()) if it}

    def amend(
        self, comparison: Comparison, arms: Sequence[ArmResults], detectable: float
    ) -> Comparison:
        effects, notes = trial_effects(arms, detectable), comparison.notes
        if effects and sum(arm.status == "ok" for arm in comparison.arms) > 1:
            notes = ["Between arms, the figures of trials are those of the assisted ones.", *notes]
        shown = [*comparison.effects, *map(described, effects)]
        return comparison.model_copy(
            update={self.workload: effects, "effects": shown, "notes": notes}
        )

    def with_transcripts(self, comparison: Comparison, patterns: Sequence[str]) -> Comparison:
        return with_transcripts(comparison, patterns)

    def csv_rows(
        self, part: TrialsSummary, results: WorkloadResults
    ) -> Iterator[Mapping[str, Any]]:
        for trial in results.trials if isinstance(results, ArmTrials) else ():
            yield {
                **dict(trial),
                **dict(trial.evidence or {}),
                **dict(trial.uptake or {}),
                "label": part.label,
                "status": trial.outcome,
                "graded_by": trial.grader and trial.grader.label,
                "tool_calls": trial.budget.admitted_attempts,
                "emitted_tokens": trial.budget.emitted_tool_tokens,
            }

    def sections(
        self, comparison: Comparison, arms: Sequence[StoredArm], problems: Problems
    ) -> Iterator[Section]:
        if effects := effects_in(comparison):
            whole = with_transcripts(comparison, ["*"])
            problems.found += whole.unreadable
            shown = [(described(it), _by_task(it, whole.transcripts)) for it in effects]
            template = files(__package__) / "section.html"
            yield Section(self.workload, "Trials", template, {"effects": shown})


def _scores(run: GradedRun) -> list[Score]:
    """All of them, or one grader's."""
    with run.problems.collecting():
        scores, grader = load_scores(run.directory), run.grader
        names = dict.fromkeys(it.grader.name for it in scores)
        if grader is not None and grader not in names:
            advice = suggest(grader, names) if names else "Nobody has scored it yet."
            raise InputError(f"--grader: {run.directory} has no score by {grader!r}. {advice}")
        return [it for it in scores if grader in (None, it.grader.name)]
    return []


def _by_task(effect: TrialEffect, transcripts: Sequence[TrialTranscript]) -> list[_TaskTrials]:
    """The tasks that were lost and won come first. A rerun follows its original."""
    own = {it.trial: it for it in transcripts if it.arm == effect.arm}
    changes = {it.task_id: it for it in effect.task_changes}
    trials = defaultdict(list)
    for it in sorted(
        effect.trials, key=lambda it: (it.repeat, it.solver_arm == ASSISTED, it.rerun)
    ):
        trials[it.task_id].append((it, own.get(it.trial)))
    order = dict.fromkeys([*changes, *sorted(trials)])
    return [_TaskTrials(task, changes.get(task), trials[task]) for task in order]
