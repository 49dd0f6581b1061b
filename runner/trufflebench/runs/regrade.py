"""Grading a stored run again, with no Docker, GPU or binary."""

from collections.abc import Mapping
from pathlib import Path

from trufflebench.record.summary import Summary
from trufflebench.runs.derived import write_derived
from trufflebench.runs.directory import derived_outputs, editable_files
from trufflebench.runs.grading import void_tasks
from trufflebench.runs.reading import grading_of
from trufflebench.tasks.manifest import load_run


def regrade(directory: Path, moved_roots: Mapping[str, Path], *, force: bool = False) -> Summary:
    """Writes the summary only if all that it rests on is as it was in the run."""
    run, manifest = load_run(directory)
    derived_outputs(force=force).check(*editable_files(directory))
    grade = grading_of(directory, run, manifest, void_tasks(directory, run), moved_roots)
    summary = grade(run)
    write_derived(directory, run, manifest, summary, force=force)
    return summary
