"""The labels and rankings as TREC files, which other evaluators read."""

from collections.abc import Callable, Iterator
from urllib.parse import quote

from trufflebench.report.presentation import (
    GradedRun,
)
from trufflebench.support.errors import InputError
from trufflebench.support.paths import encode_path
from trufflebench.tasks.task import Task
from trufflebench.verdicts.comparison import Comparison
from trufflebench.workloads.retrieval.summary import RetrievalSummary, TaskRow

QRELS_FILE = "qrels.txt"


def trec_files(run: GradedRun, _: Callable[[], Comparison]) -> dict[str, str]:
    """The labels and each valid arm's rankings, from which other evaluators get our figures."""
    manifest, summary = run.manifest, run.summary
    if manifest is None:
        raise run.problems.as_error()
    graded = {
        name: [row for row in part.tasks if row.file_recall_at_10 is not None]
        for name, arm in summary.arms.items()
        if arm.status == "ok" and (part := arm.part(RetrievalSummary))
    }
    task_ids = {row.task_id for rows in graded.values() for row in rows}
    if not task_ids:
        problem = f"{run.directory}: no arm has graded retrieval tasks. Try --format csv."
        raise InputError(*run.problems.found, problem)
    qrels = (
        f"{_field(task.id)} 0 {task.corpus}/{encode_path(path.encode())} {grade}\n"
        for task in manifest.tasks
        if task.id in task_ids
        for path, grade in _file_grades(task).items()
    )
    files = {QRELS_FILE: "".join(qrels)}
    for name, rows in graded.items():
        tag = f"{_field(name)}.{_field(summary.split)}"
        files[f"{_field(name)}.run"] = "".join(it for row in rows for it in _ranking(row, tag))
    return files


def _file_grades(task: Task) -> dict[str, int]:
    return {it.path: it.grade for it in sorted(task.labels, key=lambda it: it.grade)}


def _ranking(row: TaskRow, tag: str) -> Iterator[str]:
    """Evaluators sort by score, merge repeated files and skip queries with no hit.

    So scores fall with rank, and a placeholder stands for a repeat or an empty page.
    """
    hits = row.ranking or [None]
    for rank, hit in enumerate(hits, start=1):
        document = hit if hit and hit not in hits[: rank - 1] else f"no-new-file-{rank}"
        yield f"{_field(row.task_id)} Q0 {document} {rank} {len(hits) + 1 - rank} {tag}\n"


def _field(text: str) -> str:
    return quote(text, safe="")
