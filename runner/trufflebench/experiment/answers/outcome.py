"""What follows new scores: the files that show them are written again."""

from pathlib import Path

from trufflebench import progress
from trufflebench.experiment.comparing import compare_sources
from trufflebench.experiment.exporting import write_files
from trufflebench.formats.run import REPORT_FILE
from trufflebench.report.export_agent_result import agent_result_files
from trufflebench.report.html import write_report
from trufflebench.report.trial_wording import scoring_text


def write_outcome(directory: Path) -> None:
    comparison = compare_sources([str(directory)])
    for effect in comparison.trials:
        progress.log.info("%s: %s", effect.arm, scoring_text(effect))
    write_files(directory, agent_result_files(comparison))
    write_report(comparison, directory / REPORT_FILE)
    print(progress.printable(str(directory / REPORT_FILE)))
    progress.log.info("`trufflebench compare %s` shows the effect.", directory)
