"""Grading a stored run again, with no Docker, GPU or binary."""

from collections.abc import Mapping
from pathlib import Path

from trufflebench.record.summary import Summary
from trufflebench.report.html.timeline import Timelines
from trufflebench.runs.derived import write_derived
from trufflebench.runs.directory import derived_outputs, editable_files, not_live
from trufflebench.runs.grading import void_tasks
from trufflebench.runs.losses import check_journals, check_no_worse
from trufflebench.runs.reading import grading_of
from trufflebench.tasks.manifest import load_run


def regrade(directory: Path, moved_roots: Mapping[str, Path], *, force: bool = False) -> Summary:
    """Writes the summary only if all that it rests on is as it was in the run."""
    run, manifest = load_run(directory)
    with not_live(directory):
        derived_outputs(force=force).check(*editable_files(directory))
        check_journals(directory, run)
        void, timelines = void_tasks(directory, run), Timelines()
        summary = grading_of(directory, run, manifest, void, moved_roots, timelines)(run)
        check_no_worse(directory, run, summary)
        write_derived(directory, run, manifest, summary, timelines, force=force)
    return summary
