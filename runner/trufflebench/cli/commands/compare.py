import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from trufflebench.cli import options
from trufflebench.support import progress
from trufflebench.support.errors import InputError

if TYPE_CHECKING:
    from trufflebench.verdicts.gates import Gates


def compare(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN",
            help="A run's directory, `latest`, `run-retrieval`'s output, or a result "
            "file of upstream's. RUN:ARM picks an arm.",
        ),
    ],
    baseline: Annotated[
        str | None, typer.Option(metavar="ARM", help="ARM or RUN:ARM. [default: the first ok arm]")
    ] = None,
    excluded_tasks: options.ExcludedTasks = None,
    allow_drift: options.AllowDrift = False,
    detect: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="The difference that `cannot tell` counts tasks for: a share of full marks, or of "
            "the baseline's cost. [default: 0.1]",
        ),
    ] = None,
    fail_on_regression: Annotated[
        bool,
        typer.Option(
            "--fail-on-regression",
            help="Exit 1 if an arm is void, or worse on --metric, or if a score falls by more "
            "than --max-drop.",
        ),
    ] = False,
    max_drop: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="Exit 1 if the mean of --metric is worse by more than this share of full marks, "
            "or of the baseline's cost, significant or not. "
            "[default: 0.1 for scores, with --fail-on-regression]",
        ),
    ] = None,
    metrics: Annotated[
        list[str] | None,
        typer.Option(
            "--metric",
            metavar="NAME",
            help="What to fail on. Repeatable. "
            "[default: the config's headline, or file_recall_at_10; with --fail-on-regression, "
            "label_coverage too]",
        ),
    ] = None,
    fail_on_task_loss: Annotated[
        bool,
        typer.Option(
            "--fail-on-task-loss", help="Exit 1 if a label that the baseline found is lost."
        ),
    ] = False,
    accept_losses: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="The losses that --fail-on-task-loss lets pass."),
    ] = None,
    all_tasks: Annotated[
        bool, typer.Option("--all-tasks", help="List every task won and lost, however many.")
    ] = False,
    all_metrics: Annotated[
        bool, typer.Option("--all-metrics", help="Show and test every metric, however many.")
    ] = False,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GROUPING",
            help="Also give the figures by corpus, language or category. Repeatable.",
        ),
    ] = None,
    grader: options.Grader = None,
    transcripts: Annotated[
        list[str] | None,
        typer.Option(
            "--transcript",
            metavar="TRIAL",
            help="Also print this trial, or this task's, as in A01. Takes a glob. Repeatable.",
        ),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a self-contained report.")
    ] = None,
    kind: Annotated[
        Literal["table", "markdown", "json"],
        typer.Option("--format", help="`markdown` suits a pull request's comment."),
    ] = "table",
    as_json: options.AsJson = False,
    force: options.Force = False,
) -> None:
    """Say whether each arm is better or worse than a baseline, and what it costs.

    Exit 1 if a gate fails. Exit 2 if a part of the input is unreadable; the rest is still shown.
    """
    from rich.console import Console

    from trufflebench import api
    from trufflebench.record.run import render_record
    from trufflebench.report.comparison_markdown import render_markdown
    from trufflebench.report.terminal import print_comparison
    from trufflebench.runs.comparing import known_metrics, presentations
    from trufflebench.verdicts.accepted_losses import read_accepted_losses
    from trufflebench.verdicts.gates import Gates, apply_gates
    from trufflebench.verdicts.metrics import DEFAULT_DETECTABLE

    accepted = read_accepted_losses(accept_losses) if accept_losses else []
    named = known_metrics(metrics or [])
    gates = Gates(named, fail_on_regression, max_drop, fail_on_task_loss, accepted)
    _check_options(gates)
    if as_json and kind == "markdown":
        raise InputError("--json: cannot stand beside --format markdown. Keep one of them.")
    if report:
        from trufflebench.report.html.document import check_report
        from trufflebench.report.html.page import write_report

        check_report(report, force=force)

    every = [it.name for of in presentations() for it in of.metrics]
    comparison = api.compare(
        *runs,
        baseline=baseline,
        metrics=every if all_metrics else named,
        exclude_tasks=excluded_tasks or (),
        allow_drift=allow_drift,
        detect=DEFAULT_DETECTABLE if detect is None else detect,
        grader=grader,
    )
    for presentation in presentations():
        comparison = presentation.with_transcripts(comparison, transcripts or ())
    comparison = apply_gates(comparison, gates)
    by = _known_groupings(by or [], {it.by for it in comparison.groups})
    if as_json or kind == "json":
        sys.stdout.write(render_record(comparison))
    elif kind == "markdown":
        sys.stdout.write(render_markdown(comparison, presentations(), all_tasks=all_tasks, by=by))
    else:
        print_comparison(comparison, presentations(), Console(), all_tasks=all_tasks, by=by)
    if report:
        write_report(comparison, presentations(), report, force=force)
        progress.log.info("The report is %s", report)
    if comparison.unreadable:
        raise InputError(*comparison.unreadable)
    if failures := comparison.gate_failures:
        more = f" (and {len(failures) - 1} more)" if failures[1:] else ""
        progress.log.error("Gate failed: %s%s", failures[0], more)
        raise typer.Exit(1)


def _known_groupings(written: list[str], found: set[str]) -> list[str]:
    from trufflebench.support.documents import suggest
    from trufflebench.tasks.task import GROUPINGS

    for name in written:
        if name not in GROUPINGS:
            raise InputError(f"--by: cannot group by {name!r}. {suggest(name, GROUPINGS)}")
        if name not in found:
            progress.log.warning("--by: no task that was compared has a %s.", name)
    return list(dict.fromkeys(written))


def _check_options(gates: "Gates") -> None:
    if gates.metrics and not gates.judges_means:
        progress.log.warning("--metric fails nothing without --fail-on-regression or --max-drop.")
    if gates.accepted and not gates.task_loss:
        progress.log.warning("--accept-losses has no effect without --fail-on-task-loss.")
    if gates.max_drop is not None and not 0 <= gates.max_drop <= 1:
        raise InputError(
            f"--max-drop: cannot use {gates.max_drop:g}. Give a share from 0 to 1, such as 0.05."
        )
