"""A stored run as files for other tools."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from trufflebench.record.run import RUN_FILE
from trufflebench.report.export_csv import render_csv
from trufflebench.report.presentation import GradedRun
from trufflebench.runs.comparing import arms_of_run, compare, presentations
from trufflebench.runs.reading import graded_run
from trufflebench.support import progress
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.outputs import Outputs

CSV_FILE = "tasks.csv"


def export_runs(
    sources: Sequence[str], kind: str, problems: Problems, grader: str | None = None
) -> tuple[Path, dict[str, str]]:
    """Where the files go by default, and the files by name. `problems` gains what is unreadable."""
    exports = {name: export for it in presentations() for name, export in it.exports.items()}
    if kind != "csv" and kind not in exports:
        raise InputError(f"--format: cannot write {kind!r}. {suggest(kind, ['csv', *exports])}")
    if kind != "csv" and sources[1:]:
        raise InputError(f"--format: {kind} holds one run. Name one, or use csv.")
    runs = []
    for source in sources:
        with problems.collecting():
            runs.append(_announced(graded_run(source, problems, grader)))
    if not runs:
        raise problems.as_error()
    run = runs[-1]
    if export := exports.get(kind):
        return run.directory / export.folder, export.files(run, lambda: compare(arms_of_run(run)))
    # An arm that is named twice, as by RUN and RUN:ARM, gets its rows once.
    arms = {(it.directory.resolve(), arm.name): arm for it in runs for arm in arms_of_run(it)}
    return run.directory, {CSV_FILE: render_csv(list(arms.values()), presentations())}


def _announced(run: GradedRun) -> GradedRun:
    progress.log.info("Exporting %s: %s split", run.directory, run.summary.split)
    for name, arm in run.summary.arms.items():
        if arm.status != "ok":
            progress.log.warning("%s has no scores (%s): %s", name, arm.status, arm.reason)
    return run


def export_outputs(directory: Path, *, force: bool, belongs_in_run: bool = True) -> Outputs:
    """An export that belongs in a run's own directory replaces the files of its names there."""
    return Outputs("export", force, owns_names=belongs_in_run and (directory / RUN_FILE).is_file())


def write_files(outputs: Outputs, directory: Path, files: Mapping[str, str]) -> None:
    """Prints each path."""
    outputs.write({directory / name: text.encode() for name, text in files.items()})
    for name in files:
        print(directory / name)
