"""The files of a run that are a function of its others."""

from pathlib import Path

from trufflebench.record.run import REPORT_FILE, SUMMARY_FILE, RunRecord, write_record
from trufflebench.record.summary import Summary
from trufflebench.report.html.page import write_report
from trufflebench.report.html.timeline import Timelines
from trufflebench.runs.comparing import compare_run, presentations
from trufflebench.runs.directory import derived_outputs
from trufflebench.support.errors import InputError
from trufflebench.tasks.task import Manifest
from trufflebench.workloads.registry import WORKLOADS


def write_derived(
    directory: Path,
    run: RunRecord,
    manifest: Manifest,
    summary: Summary,
    timelines: Timelines | None = None,
    *,
    force: bool = False,
) -> None:
    write_record(directory / SUMMARY_FILE, summary)
    for workload in run.workloads:
        derived_outputs(force=True).write(WORKLOADS[workload].derive(directory, run, manifest))
    try:
        comparison = compare_run(directory, run, manifest, summary)
        page = directory / REPORT_FILE
        write_report(comparison, presentations(), page, force=force, timelines=timelines)
    except InputError as error:
        kept = f"The run itself is whole. `trufflebench report {directory}` writes its report."
        raise InputError(*error.problems, kept) from error
