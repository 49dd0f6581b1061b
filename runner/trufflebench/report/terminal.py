"""A run's summary as one table, with all that qualifies it underneath."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from trufflebench.record.summary import Summary
from trufflebench.report.comparison_terminal import figures_table, print_parts
from trufflebench.report.comparison_wording import counted, unknown_figures
from trufflebench.report.figures import RESOURCES, run_table
from trufflebench.report.presentation import Presentations
from trufflebench.support.progress import printable
from trufflebench.verdicts.comparison import ComparedArm


def print_summary(
    summary: Summary,
    arms: Sequence[ComparedArm],
    presentations: Presentations,
    console: Console,
    *,
    all_checks: bool = False,
) -> None:
    is_sampled = any(it.is_sampled for it in presentations if it.workload in summary.workloads)
    sections = run_table(arms, [*presentations, RESOURCES] if is_sampled else presentations)
    # All that came from a manifest or a subject is printed as plain text, never as markup.
    heading = Text(printable(_heading(summary, presentations)))
    notes = [Text(printable(it)) for it in _notes(summary, is_sampled, all_checks)]
    print_parts([heading, figures_table(list(summary.arms), sections), *notes], console)


def _heading(summary: Summary, presentations: Presentations) -> str:
    facts = [
        *(label for it in presentations for label in it.heading_labels(summary)),
        counted(summary.selected_tasks - len(summary.void_tasks), "task"),
        f"{summary.split} split",
        f"{summary.scope} scope",
        *([f"{summary.rounds} rounds"] if summary.rounds > 1 else []),
    ]
    return ", ".join(facts) + (f" ({summary.label})" if summary.label else "")


def _notes(summary: Summary, is_sampled: bool, all_checks: bool) -> Iterator[str]:
    if summary.sandbox == "local":
        yield "Local sandbox: mounts, network and limits were not enforced."
    if summary.absent_corpora:
        yield f"Absent, so not competing for the page: {', '.join(summary.absent_corpora)}."
    if summary.tokenizer is None:
        yield "Tokens are unknown: the run had no o200k_base vocabulary."
    for task, reason in summary.void_tasks.items():
        yield f"Task {task} is void: {reason}"
    for name, arm in summary.arms.items():
        if arm.reason:
            yield f"{name} {'is void' if arm.status == 'void' else 'failed'}: {arm.reason}"
        yield from (f"{name}: {warning}" for warning in arm.warnings)
        if is_sampled:
            yield from unknown_figures(name, arm)
        if arm.checks and (all_checks or arm.provider):
            yield f"Proof of {name}:"
            for check in arm.checks:
                yield f"  {'pass' if check.passed else 'FAIL'}  {check.name}: {check.detail}"
