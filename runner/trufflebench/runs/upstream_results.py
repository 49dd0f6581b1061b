"""The results that trufflepig's authors published: `result.json` and `agent_result.json`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, Field, NonNegativeInt

from trufflebench.support.documents import parse_json, read_bytes, repeated, validate
from trufflebench.support.errors import InputError
from trufflebench.support.fields import OpenTable, Text

_Share = Annotated[float, Field(ge=0, le=1)]
_Amount = Annotated[float, Field(ge=0, le=1e15)]


class _PublishedTask(OpenTable):
    task_id: Text


_Tasks = TypeVar("_Tasks", bound=Sequence[_PublishedTask])


def _check_ids(tasks: _Tasks) -> _Tasks:
    if twice := repeated(task.task_id for task in tasks):
        raise ValueError(f"the task {twice[0]!r} is listed twice. Remove one.")
    return tasks


class PageScores(OpenTable):
    file_recall_at_5: _Share | None = None
    file_recall_at_10: _Share | None = None


class RetrievalTask(_PublishedTask):
    snapshot_valid: bool
    page: PageScores | None = None


class TotalUsage(OpenTable):
    emitted_tokens: _Amount | None = None
    token_cost_censored: bool = False


class Totals(OpenTable):
    tasks: NonNegativeInt
    snapshot_invalid: NonNegativeInt = 0
    mean_file_recall_at_10: _Share | None = None
    usage: TotalUsage = TotalUsage()


class MeasuredArm(OpenTable):
    binary_sha256: Text
    summary: Totals


class PublishedArm(MeasuredArm):
    tasks: Annotated[list[RetrievalTask], AfterValidator(_check_ids)]


class RerankMeasurement(OpenTable):
    """A later measurement, which added one arm to the file and measured two others again."""

    measured_tree: Text
    binary_sha256: Text
    same_day_baselines: dict[Text, MeasuredArm]
    per_task_file_recall_at_5: dict[Text, dict[Text, _Share]]  # by task, then arm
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


class AgentTrial(_PublishedTask):
    score: float = Field(ge=0, le=4)
    budget: AgentBudget = AgentBudget()
    outcome: str | None = None  # only in the files that trufflebench writes


class AgentArm(OpenTable):
    tasks: list[AgentTrial]


class AgentResults(_Published):
    solver_model: Text
    grading_model: str | None = None
    arms: dict[Text, AgentArm] = Field(min_length=1)


def load_upstream_results(path: Path) -> RetrievalResults | AgentResults:
    data = parse_json(path, read_bytes(path))
    if not isinstance(data, dict) or not data.keys() & {"solver_model", "measured_commit"}:
        raise InputError(
            f"{path}: is neither upstream's result.json nor its agent_result.json. "
            "For a run of trufflebench, name its directory."
        )
    if "solver_model" in data:
        return validate(AgentResults, data, path)
    return validate(RetrievalResults, data, path)
