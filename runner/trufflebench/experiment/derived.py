"""The files of a run that are a function of its others."""

from pathlib import Path

from trufflebench.errors import InputError
from trufflebench.experiment.comparing import compare_run
from trufflebench.experiment.run_directory import derived_outputs, trace_files
from trufflebench.formats.any_manifest import AnyManifest
from trufflebench.formats.manifest import Manifest
from trufflebench.formats.run import REPORT_FILE, SUMMARY_FILE, RunRecord, write_record
from trufflebench.formats.summary import Summary
from trufflebench.grading.trial_trace import write_traces
from trufflebench.report.html import write_report


def write_derived(
    directory: Path, run: RunRecord, manifest: AnyManifest, summary: Summary, *, force: bool = False
) -> None:
    write_record(directory / SUMMARY_FILE, summary)
    if "trials" in run.workloads and isinstance(manifest, Manifest):
        write_traces(directory, run, manifest)
        derived_outputs().note(*trace_files(directory))
    try:
        write_report(compare_run(directory, run, summary), directory / REPORT_FILE, force=force)
    except InputError as error:
        kept = f"The run itself is whole. `trufflebench report {directory}` writes its report."
        raise InputError(*error.problems, kept) from error
