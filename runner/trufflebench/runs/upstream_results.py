"""Upstream's published `result.json` and `agent_result.json`, read as arms to compare."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, Field, NonNegativeInt

from trufflebench.record.run import BuildRecord
from trufflebench.support.documents import parse_json, read_bytes, repeated, validate
from trufflebench.support.errors import InputError
from trufflebench.support.fields import OpenTable, Text
from trufflebench.verdicts.arms import ArmResults, SourceFacts
from trufflebench.verdicts.comparison import ComparedArm, Figures
from trufflebench.verdicts.metrics import TaskResult, WorkloadResults
from trufflebench.workloads.retrieval.presentation import TOKENS, RetrievalPresentation
from trufflebench.workloads.trials.answers.scores import MODEL_GRADED
from trufflebench.workloads.trials.results import ANSWER_SCORE, CUT_SHORT, METRICS
from trufflebench.workloads.trials.summary import SCRIPTED_LABEL

_SAME_DAY = "@same-day"

Share = Annotated[float, Field(ge=0, le=1)]
_Amount = Annotated[float, Field(ge=0, le=1e15)]


class PublishedTask(OpenTable):
    task_id: Text


_Tasks = TypeVar("_Tasks", bound=Sequence[PublishedTask])


def check_ids(tasks: _Tasks) -> _Tasks:
    if twice := repeated(task.task_id for task in tasks):
        raise ValueError(f"the task {twice[0]!r} is listed twice. Remove one.")
    return tasks


class PageScores(OpenTable):
    file_recall_at_5: Share | None = None
    file_recall_at_10: Share | None = None


class RetrievalTask(PublishedTask):
    snapshot_valid: bool
    page: PageScores | None = None


class TotalUsage(OpenTable):
    emitted_tokens: _Amount | None = None
    token_cost_censored: bool = False


class Totals(OpenTable):
    tasks: NonNegativeInt
    snapshot_invalid: NonNegativeInt = 0
    mean_file_recall_at_10: Share | None = None
    usage: TotalUsage = TotalUsage()


class MeasuredArm(OpenTable):
    binary_sha256: Text
    summary: Totals


class PublishedArm(MeasuredArm):
    tasks: Annotated[list[RetrievalTask], AfterValidator(check_ids)]


class RerankMeasurement(OpenTable):
    """A later measurement, which added one arm to the file and measured two others again."""

    measured_tree: Text
    binary_sha256: Text
    same_day_baselines: dict[Text, MeasuredArm]
    per_task_file_recall_at_5: dict[Text, dict[Text, Share]]  # by task, then arm
    limitations: list[Text] = []


class _Published(OpenTable):
    schema_version: Literal[1]
    split: Text
    held_out_claim: bool
    limitations: list[Text] = []


class RetrievalResults(_Published):
    measured_commit: Text
    arms: dict[Text, PublishedArm] = Field(min_length=1)
    rerank_measurement: RerankMeasurement | None = None


class AgentBudget(OpenTable):
    emitted_tool_tokens: _Amount | None = None


class AgentTrial(PublishedTask):
    score: float = Field(ge=0, le=4)
    budget: AgentBudget = AgentBudget()
    outcome: str | None = None  # only in the files that trufflebench writes


class AgentArm(OpenTable):
    tasks: list[AgentTrial]


class AgentResults(_Published):
    solver_model: Text
    grading_model: str | None = None
    arms: dict[Text, AgentArm] = Field(min_length=1)


def _load(path: Path) -> RetrievalResults | AgentResults:
    data = parse_json(path, read_bytes(path))
    if not isinstance(data, dict) or not data.keys() & {"solver_model", "measured_commit"}:
        raise InputError(
            f"{path}: is neither upstream's result.json nor its agent_result.json. "
            "For a run of trufflebench, name its directory."
        )
    if "solver_model" in data:
        return validate(AgentResults, data, path)
    return validate(RetrievalResults, data, path)


def arms_of_upstream(path: Path) -> list[ArmResults]:
    results = _load(path)
    later = results.rerank_measurement if isinstance(results, RetrievalResults) else None
    limitations = dict.fromkeys(results.limitations + (later.limitations if later else []))
    origin = SourceFacts(
        source=str(path),
        split=results.split,
        held_out_claim=results.held_out_claim,
        notes=tuple(f"{path.name} says: {it}" for it in limitations),
        warnings=tuple(_other_days(results)) if isinstance(results, RetrievalResults) else (),
    )
    if isinstance(results, AgentResults):
        results_of = partial(
            WorkloadResults,
            metrics=METRICS,
            label=SCRIPTED_LABEL if results.solver_model == SCRIPTED_LABEL else None,
            metric_labels={ANSWER_SCORE.name: MODEL_GRADED if results.grading_model else None},
        )
        return [
            _arm(origin, name, "trials", results_of(tasks=_trials(arm)))
            for name, arm in results.arms.items()
        ]
    return list(_retrieval_arms(origin, results))


def _other_days(results: RetrievalResults) -> Iterator[str]:
    if (later := results.rerank_measurement) is None:
        return
    again = ", ".join(name + _SAME_DAY for name in later.same_day_baselines)
    for name, arm in results.arms.items():
        if arm.binary_sha256 == later.binary_sha256:
            yield (
                f"{name} is from another tree and day ({later.measured_tree}) than its neighbours "
                f"({results.measured_commit}). Compare it with the file's same_day_baselines, "
                f"which --baseline can name: {again}."
            )


def _retrieval_arms(origin: SourceFacts, results: RetrievalResults) -> Iterator[ArmResults]:
    results_of = partial(WorkloadResults, metrics=RetrievalPresentation.metrics)
    for name, arm in results.arms.items():
        tasks = {
            # A search that failed has no page, and is a miss.
            task.task_id: TaskResult(
                {
                    it: getattr(task.page, it, 0) or 0
                    for it in ("file_recall_at_5", "file_recall_at_10")
                }
            )
            for task in arm.tasks
            if task.snapshot_valid
        }
        yield _arm(origin, name, "retrieval", results_of(tasks=tasks), arm)
    if later := results.rerank_measurement:
        for name, again in later.same_day_baselines.items():
            tasks = {
                task: TaskResult({"file_recall_at_5": recalls[name]})
                for task, recalls in later.per_task_file_recall_at_5.items()
                if name in recalls
            }
            yield _arm(origin, name + _SAME_DAY, "retrieval", results_of(tasks=tasks), again)


def _trials(arm: AgentArm) -> dict[str, TaskResult]:
    repeats: dict[str, list[AgentTrial]] = defaultdict(list)
    for trial in arm.tasks:
        repeats[trial.task_id].append(trial)
    return {task: _mean_of(trials) for task, trials in repeats.items()}


def _mean_of(trials: list[AgentTrial]) -> TaskResult:
    values = {"score": fmean(trial.score for trial in trials)}
    tokens = [trial.budget.emitted_tool_tokens for trial in trials]
    if None not in tokens:
        values["emitted_tool_tokens"] = fmean(count or 0 for count in tokens)
    return TaskResult(values, failed=any(trial.outcome in CUT_SHORT for trial in trials))


def _arm(
    origin: SourceFacts,
    name: str,
    workload: str,
    results: WorkloadResults,
    measured: MeasuredArm | None = None,
) -> ArmResults:
    tasks = results.tasks
    shown = ComparedArm(
        name=name,
        name_in_source=name,
        source=origin.source,
        status="ok" if tasks else "failed",
        reason=None if tasks else "the file holds no valid task of it",
        build=BuildRecord(name=name, binary_sha256=measured.binary_sha256) if measured else None,
        figures=_totals(measured) if measured and tasks else Figures(),
    )
    return ArmResults(shown, origin, {workload: results})


def _totals(arm: MeasuredArm) -> Figures:
    """The means that the file gives without each task's part in them."""
    totals, means = arm.summary, {}
    if totals.mean_file_recall_at_10 is not None:
        means["file_recall_at_10"] = totals.mean_file_recall_at_10
    graded = totals.tasks - totals.snapshot_invalid
    if totals.usage.emitted_tokens is not None and graded > 0:
        means[TOKENS.name] = totals.usage.emitted_tokens / graded
    return Figures(
        means=means, lower_bounds=[TOKENS.name] if totals.usage.token_cost_censored else []
    )
