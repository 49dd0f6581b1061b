"""How a command that has a summary ends."""

import sys
from pathlib import Path
from typing import NoReturn

import typer
from rich.console import Console
from rich.text import Text

from trufflebench.record.run import REPORT_FILE, render_record
from trufflebench.record.summary import Summary
from trufflebench.report import conclusions
from trufflebench.report.figures import headline_by_group
from trufflebench.report.presentation import GradedRun
from trufflebench.report.terminal import print_summary
from trufflebench.runs.comparing import arms_of_run, compare, presentations
from trufflebench.support import progress
from trufflebench.tasks.manifest import load_run
from trufflebench.verdicts.groups import groups_of
from trufflebench.verdicts.verdicts import unlike_figures


def finish(directory: Path, summary: Summary, *, as_json: bool, checks: bool) -> NoReturn:
    results = arms_of_run(GradedRun(directory, summary, *load_run(directory)))
    comparison = compare(results)
    warnings = [*comparison.query_blind_warnings, *unlike_figures(results)]
    ending = [*conclusions.sentences(comparison), f"The report is {directory / REPORT_FILE}"]
    progress.log.info("Results are in %s", directory)
    if as_json:
        sys.stdout.write(render_record(summary))
        for warning in warnings:
            progress.log.warning("%s", warning)
        for line in ending:
            progress.log.info("%s", line)
    else:
        arms, console = [arm.with_means() for arm in results], Console()
        print_summary(
            *(summary, arms, presentations(), console),
            all_checks=checks,
            by_group=headline_by_group(groups_of(results), presentations(), comparison.headline),
            ranking=comparison.ranking,
        )
        styled = [*((it, "yellow") for it in warnings), ("", ""), *((it, "bold") for it in ending)]
        for line, style in styled:
            console.print(Text(progress.printable(line), style), soft_wrap=True)
    raise typer.Exit(0 if summary.passed else 1)
