"""The files of a run that are a function of its others."""

from pathlib import Path

from trufflebench.record.directory import derived_outputs, trace_files
from trufflebench.record.run import REPORT_FILE, SUMMARY_FILE, RunRecord, write_record
from trufflebench.record.summary import Summary
from trufflebench.report.html import write_report
from trufflebench.runs.comparing import compare_run
from trufflebench.support.errors import InputError
from trufflebench.tasks.any_manifest import AnyManifest
from trufflebench.tasks.manifest import Manifest
from trufflebench.workloads.trials.trace_export import write_traces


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
