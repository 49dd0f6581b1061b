"""How a command that has a summary ends."""

import sys
from pathlib import Path
from typing import NoReturn

import typer
from rich.console import Console

from trufflebench.record.run import render_record
from trufflebench.record.summary import Summary
from trufflebench.report.presentation import GradedRun
from trufflebench.report.terminal import print_summary
from trufflebench.runs.comparing import arms_of_run, presentations
from trufflebench.support import progress


def finish(directory: Path, summary: Summary, *, as_json: bool, checks: bool) -> NoReturn:
    if as_json:
        sys.stdout.write(render_record(summary))
    else:
        arms = [arm.with_means() for arm in arms_of_run(GradedRun(directory, summary))]
        print_summary(summary, arms, presentations(), Console(), all_checks=checks)
    progress.log.info("Results are in %s", directory)
    raise typer.Exit(0 if summary.passed else 1)
