"""What follows new scores: the files that show them are written again."""

from pathlib import Path

from trufflebench.record.run import REPORT_FILE
from trufflebench.report.html import check_report, write_report
from trufflebench.runs.comparing import compare_sources
from trufflebench.runs.exporting import export_outputs, write_files
from trufflebench.support import progress
from trufflebench.workloads.trials.agent_result import AGENT_RESULT_FILE, agent_result_files
from trufflebench.workloads.trials.wording import scoring_text


def check_outcome(directory: Path, *, force: bool) -> None:
    check_report(directory / REPORT_FILE, force=force)
    results = directory.glob(f"*{AGENT_RESULT_FILE}")
    export_outputs(directory, "agent-result", force=force).check(*results)


def write_outcome(directory: Path, *, force: bool) -> None:
    comparison = compare_sources([str(directory)])
    for effect in comparison.trials:
        progress.log.info("%s: %s", effect.arm, scoring_text(effect))
    outputs = export_outputs(directory, "agent-result", force=force)
    write_files(outputs, directory, agent_result_files(comparison))
    write_report(comparison, directory / REPORT_FILE, force=force)
    print(progress.printable(str(directory / REPORT_FILE)))
    progress.log.info("`trufflebench compare %s` shows the effect.", directory)
