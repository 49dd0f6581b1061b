"""How a command that has a summary ends."""

import sys
from pathlib import Path
from typing import NoReturn

import typer
from rich.console import Console
from rich.text import Text

from trufflebench.record.run import render_record
from trufflebench.record.summary import Summary
from trufflebench.report.figures import headline_by_group
from trufflebench.report.presentation import GradedRun
from trufflebench.report.ranking import ranking_of
from trufflebench.report.terminal import print_summary
from trufflebench.runs.comparing import arms_of_run, presentations
from trufflebench.support import progress
from trufflebench.tasks.manifest import load_run
from trufflebench.verdicts.groups import groups_of
from trufflebench.verdicts.metrics import DEFAULT_HEADLINE
from trufflebench.verdicts.query_blind import against_query_blind
from trufflebench.verdicts.verdicts import unlike_figures


def finish(directory: Path, summary: Summary, *, as_json: bool, checks: bool) -> NoReturn:
    results = arms_of_run(GradedRun(directory, summary, *load_run(directory)))
    headline = results[0].origin.headline or DEFAULT_HEADLINE
    warnings = [it for _, it in against_query_blind(results, headline) if it]
    warnings += unlike_figures(results)
    if as_json:
        sys.stdout.write(render_record(summary))
        for warning in warnings:
            progress.log.warning("%s", warning)
    else:
        arms, console = [arm.with_means() for arm in results], Console()
        by_group = headline_by_group(groups_of(results), presentations(), headline)
        ranking = ranking_of(results, presentations(), headline)
        print_summary(
            *(summary, arms, presentations(), console),
            all_checks=checks,
            by_group=by_group,
            ranking=ranking,
        )
        for warning in warnings:
            console.print(Text(progress.printable(warning), "yellow"), soft_wrap=True)
    progress.log.info("Results are in %s", directory)
    raise typer.Exit(0 if summary.passed else 1)
