"""What `run-retrieval` wrote, as arms to compare: its folder, its summary, or one arm's file."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from trufflebench.record.run import RUN_FILE, SUMMARY_FILE, BuildRecord
from trufflebench.record.summary import ArmStatus
from trufflebench.runs.upstream_results import (
    PageScores,
    PublishedTask,
    Share,
    TotalUsage,
    check_ids,
)
from trufflebench.support.documents import parse_json, read_bytes, validate
from trufflebench.support.errors import InputError
from trufflebench.support.fields import OpenTable, Text
from trufflebench.verdicts.arms import ArmResults, SourceFacts
from trufflebench.verdicts.comparison import ComparedArm
from trufflebench.verdicts.metrics import TaskResult, WorkloadResults
from trufflebench.workloads.retrieval.presentation import TOKENS, RetrievalPresentation

_ARM_FILE = "gpu_navigation_retrieval_arm"
_NOTE = (
    "run-retrieval records no state of the corpora and no labels. So the corpora may have changed "
    "between arms, and related tasks count as independent."
)


class _Page(PageScores):
    reciprocal_rank: Share | None = None
    ranking: list[str | None] | None = None


class _Usage(TotalUsage):
    emitted_tokens_lower_bound: float | None = None


class _Task(PublishedTask):
    snapshot_valid: bool
    status: str
    reason: str | None = None
    page: _Page
    usage: _Usage


class _Arm(OpenTable):
    arm: Text
    binary_sha256: Text
    manifest_sha256: Text | None = None
    roots: dict[str, str] | None = None
    index_error: str | None = None
    records: Annotated[list[_Task], AfterValidator(check_ids)]


class _Summary(OpenTable):
    split: Text
    held_out_claim: bool
    artifacts: dict[Text, Text]


def arms_of_dropin(path: Path) -> list[ArmResults] | None:
    """None if it is something else."""
    file = path / SUMMARY_FILE if path.is_dir() else path
    if (path / RUN_FILE).exists() or not file.is_file():
        return None
    data = _read(file)
    if not isinstance(data, dict):
        return None
    if data.get("record_type") == _ARM_FILE:
        return [_results(validate(_Arm, data, file), file, _summary_beside(file))]
    if "summary_artifact" not in data:
        return None
    summary = validate(_Summary, data, file)
    # By name, since the folder may have moved.
    files = (file.with_name(Path(it).name) for it in summary.artifacts.values())
    return [_results(validate(_Arm, _read(it), it), file.parent, summary) for it in files]


def _read(file: Path) -> Any:
    return parse_json(file, read_bytes(file))


def _summary_beside(file: Path) -> _Summary | None:
    try:
        return validate(_Summary, _read(file.with_name(SUMMARY_FILE)), file)
    except InputError:
        return None


def _results(arm: _Arm, source: Path, summary: _Summary | None) -> ArmResults:
    valid = [it for it in arm.records if it.snapshot_valid]
    # A task with no score was not served by the arm's own lanes.
    ungraded = [it for it in valid if it.page.file_recall_at_10 is None]
    status: ArmStatus = "failed" if arm.index_error or not valid else "void" if ungraded else "ok"
    reason = arm.index_error or next((f"{it.task_id}: {it.reason}" for it in ungraded), None)
    origin = SourceFacts(
        source=str(source),
        split=summary.split if summary else "unknown",
        held_out_claim=bool(summary and summary.held_out_claim),
        manifest_sha256=arm.manifest_sha256,
        corpora=arm.roots,
        void_tasks=[it.task_id for it in arm.records if not it.snapshot_valid],
        notes=(_NOTE,),
    )
    shown = ComparedArm(
        name=arm.arm,
        name_in_source=arm.arm,
        source=origin.source,
        status=status,
        reason=reason if valid else reason or "it has no valid task",
        build=BuildRecord(name=arm.arm, binary_sha256=arm.binary_sha256),
    )
    results = WorkloadResults(
        metrics=RetrievalPresentation.metrics, tasks={it.task_id: _task(it) for it in valid}
    )
    return ArmResults(shown, origin, {"retrieval": results} if status == "ok" else {})


def _task(task: _Task) -> TaskResult:
    values = task.page.model_dump(exclude={"ranking"}, exclude_none=True)
    if task.page.reciprocal_rank is not None:
        values["top_1"] = float(task.page.reciprocal_rank == 1)
    if (tokens := task.usage.emitted_tokens_lower_bound) is not None:
        values[TOKENS.name] = tokens
    return TaskResult(
        values,
        censored=frozenset([TOKENS.name] if task.usage.token_cost_censored else []),
        failed=task.status in ("unavailable", "error"),
        ranking=task.page.ranking,
    )
