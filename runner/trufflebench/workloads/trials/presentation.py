"""The trials' metrics, rows, effects and transcripts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from trufflebench.record.run import RunRecord
from trufflebench.record.summary import Summary
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.presentation import (
    NO_FIGURE,
    Export,
    GradedRun,
    Presentation,
    Row,
    Section,
    share,
)
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError, Problems
from trufflebench.verdicts.arms import ArmResults
from trufflebench.verdicts.comparison import Comparison, TaskChange, TrialTranscript
from trufflebench.verdicts.metrics import WorkloadResults
from trufflebench.workloads.trials.agent_result import export_agent_results
from trufflebench.workloads.trials.answers.scores import (
    RunMarks,
    load_key,
    load_scores,
    standing_marks,
)
from trufflebench.workloads.trials.bill import BILL_METRICS, bill_values
from trufflebench.workloads.trials.effects import TrialEffect, effects_in, trial_effects
from trufflebench.workloads.trials.events import ASSISTED, SOLVER_ARMS
from trufflebench.workloads.trials.passages import passages_of
from trufflebench.workloads.trials.results import ARM_METRICS, ArmTrials, ScoredTrial, score_trials
from trufflebench.workloads.trials.summary import SolverArmTotals, TrialsRecord, TrialsSummary
from trufflebench.workloads.trials.transcripts import read_transcripts
from trufflebench.workloads.trials.wording import TOTALS, described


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
    metrics = ARM_METRICS
    rows = (
        Row("Trials", lambda _: "ordinary / assisted"),
        *map(_paired, TOTALS),
        Row("Uptake", _uptake),
    )
    columns = (
        *("trial", "solver_arm", "repeat", "rerun", "score", "graded_by", "line_recall"),
        *("tokens_to_first_line", "ready_searches", "tool_calls", "emitted_tokens"),
        *(it.name for it in BILL_METRICS),
    )
    exports = {"agent-result": Export(export_agent_results)}
    has_effects = True
    can_bisect = False  # its scores come from a grader, after the run

    def read(self, run: GradedRun) -> Mapping[str, WorkloadResults]:
        marks = _marks(run)
        return {
            name: score_trials(name, part, run.summary.void_tasks, marks)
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
        """Each pattern is a glob over a trial's name, ARM:TRIAL and its task's id."""
        everyone = [(effect, trial) for effect in effects_in(comparison) for trial in effect.trials]
        chosen = set()
        for pattern in patterns:
            matches = {
                (effect.arm, it.trial)
                for effect, it in everyone
                for name in (it.trial, f"{effect.arm}:{it.trial}", it.task_id)
                if fnmatchcase(name, pattern)
            }
            if not matches:
                names = dict.fromkeys(it.trial for _, it in everyone)
                advice = suggest(pattern, names) if names else "Name a run that has trials."
                raise InputError(f"--transcript: there is no trial {pattern!r}. {advice}")
            chosen |= matches

        problems, transcripts = Problems(), []
        arms = {arm.name: arm for arm in comparison.arms}
        for effect in effects_in(comparison):
            if trials := [it for it in effect.trials if (effect.arm, it.trial) in chosen]:
                arm = arms[effect.arm]
                with problems.collecting():
                    recorded = read_transcripts(Path(arm.source, arm.name_in_source))
                    transcripts += [
                        TrialTranscript(
                            arm=effect.arm,
                            trial=it.trial,
                            heading=f"{effect.arm}:{it.trial}, {it.task_id}, {it.solver_arm} "
                            f"({effect.label}): {', '.join(it.facts())}",
                            passages=list(passages_of(it, recorded.get(it.trial))),
                        )
                        for it in trials
                    ]
        unreadable = list(dict.fromkeys([*comparison.unreadable, *problems.found]))
        return comparison.model_copy(update={"transcripts": transcripts, "unreadable": unreadable})

    def csv_rows(
        self, part: TrialsSummary, results: WorkloadResults
    ) -> Iterator[Mapping[str, Any]]:
        for trial in results.trials if isinstance(results, ArmTrials) else ():
            yield {
                **dict(trial),
                **dict(trial.evidence or {}),
                **dict(trial.uptake or {}),
                **bill_values(trial.model_token_usage, trial.model_cost),
                "label": part.label,
                "status": trial.outcome,
                "graded_by": trial.graded_by or None,
                "tool_calls": trial.budget.admitted_attempts,
                "emitted_tokens": trial.budget.emitted_tool_tokens,
            }

    def sections(
        self, comparison: Comparison, arms: Sequence[StoredArm], problems: Problems
    ) -> Iterator[Section]:
        if effects := effects_in(comparison):
            whole = self.with_transcripts(comparison, ["*"])
            problems.found += whole.unreadable
            shown = [(described(it), _by_task(it, whole.transcripts)) for it in effects]
            template = files(__package__) / "section.html"
            yield Section(self.workload, "Trials", template, {"effects": shown})


def _marks(run: GradedRun) -> RunMarks:
    """All of them, or one grader's."""
    with run.problems.collecting():
        scores, grader = load_scores(run.directory), run.grader
        names = dict.fromkeys(it.grader.name for it in scores)
        if grader is not None and grader not in names:
            advice = suggest(grader, names) if names else "Nobody has scored it yet."
            raise InputError(f"--grader: {run.directory} has no score by {grader!r}. {advice}")
        scores = [it for it in scores if grader in (None, it.grader.name)]
        rubric = load_key(run.directory).own_rubric if scores else None
        others = sum(it.terms.own_rubric != rubric for it in scores)
        return RunMarks(run.summary.format, standing_marks(scores, rubric), rubric, others)
    return RunMarks(run.summary.format)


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
