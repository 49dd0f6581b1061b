"""A stored run as files for other tools."""

from collections.abc import Mapping
from pathlib import Path

from trufflebench.record.run import RUN_FILE
from trufflebench.report.export_csv import render_csv
from trufflebench.report.presentation import GradedRun
from trufflebench.runs.comparing import arms_of_run, compare, presentations
from trufflebench.runs.reading import read_run, split_source
from trufflebench.support import progress
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.outputs import Outputs

CSV_FILE = "tasks.csv"


def export_run(
    source: str, kind: str, problems: Problems, grader: str | None = None
) -> tuple[Path, dict[str, str]]:
    """Where the files go by default, and the files by name. `problems` gains what is unreadable."""
    exports = {name: export for it in presentations() for name, export in it.exports.items()}
    if kind != "csv" and kind not in exports:
        raise InputError(f"--format: cannot write {kind!r}. {suggest(kind, ['csv', *exports])}")
    directory, only = split_source(source)
    stored = read_run(directory, problems)
    if (summary := stored.summary) is None:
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

    run = GradedRun(directory, summary, stored.run, stored.manifest, grader, problems)
    if export := exports.get(kind):
        return directory / export.folder, export.files(run, lambda: compare(arms_of_run(run)))
    queries = {task.id: task.query for task in run.manifest.tasks} if run.manifest else {}
    return directory, {CSV_FILE: render_csv(arms_of_run(run), queries, presentations())}


def export_outputs(directory: Path, *, force: bool, belongs_in_run: bool = True) -> Outputs:
    """An export that belongs in a run's own directory replaces the files of its names there."""
    return Outputs("export", force, owns_names=belongs_in_run and (directory / RUN_FILE).is_file())


def write_files(outputs: Outputs, directory: Path, files: Mapping[str, str]) -> None:
    """Prints each path."""
    outputs.write({directory / name: text.encode() for name, text in files.items()})
    for name in files:
        print(directory / name)
