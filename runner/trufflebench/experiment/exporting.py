"""A stored run as files for other tools."""

from pathlib import Path
from typing import Literal

from trufflebench import progress
from trufflebench.errors import InputError, Problems
from trufflebench.experiment.stored_runs import read_run, split_source
from trufflebench.formats.documents import suggest
from trufflebench.formats.manifest import Manifest
from trufflebench.report.export_csv import render_csv
from trufflebench.report.export_trec import trec_files

CSV_FILE = "tasks.csv"


def export_run(
    source: str, kind: Literal["trec", "csv"], problems: Problems
) -> tuple[Path, dict[str, str]]:
    """The run's directory, and the files by name. `problems` gains what could not be read."""
    directory, only = split_source(source)
    stored = read_run(directory, problems)
    summary, manifest = stored.summary, stored.manifest
    if summary is None or (kind == "trec" and manifest is None):
        raise problems.as_error()
    if only:
        if only not in summary.arms:
            advice = suggest(only, summary.arms)
            raise InputError(*problems.found, f"{source}: there is no arm {only!r}. {advice}")
        summary = summary.model_copy(update={"arms": {only: summary.arms[only]}})

    progress.log.info("Exporting %s: %s split", directory, summary.split)
    for warning in stored.warnings:
        progress.log.warning("%s", warning)
    for name, arm in summary.arms.items():
        if arm.status != "ok":
            progress.log.warning("%s has no scores (%s): %s", name, arm.status, arm.reason)

    if kind == "csv":
        queries = {task.id: task.query for task in manifest.tasks} if manifest else {}
        return directory, {CSV_FILE: render_csv(summary, queries)}
    files = trec_files(manifest, summary) if isinstance(manifest, Manifest) else {}
    if not files:
        raise InputError(
            *problems.found, f"{source}: no arm has graded retrieval tasks. Try --format csv."
        )
    return directory, files
