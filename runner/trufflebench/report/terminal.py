"""A run's summary or a comparison, for the terminal: the figures, then all that qualifies them."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trufflebench.record.summary import Summary, state_of
from trufflebench.report import comparison_wording as wording
from trufflebench.report import history_wording, ranking_wording
from trufflebench.report.comparison_wording import unproven_notes
from trufflebench.report.figures import RESOURCES, comparison_table, group_sections, run_table
from trufflebench.report.loss_wording import details
from trufflebench.report.presentation import Presentations
from trufflebench.support.documents import some
from trufflebench.support.progress import printable
from trufflebench.verdicts.comparing import by_arms
from trufflebench.verdicts.comparison import (
    ComparedArm,
    Comparison,
    Effect,
    MetricComparison,
    TableRow,
    TaskChange,
)
from trufflebench.verdicts.history import History
from trufflebench.verdicts.ranking import FEW_ARMS, Ranking

_STYLES = {"better": "bold green", "worse": "bold red", "cannot_tell": ""}
_TITLE_WIDTH = 28  # with a longer one wrapped, the verdicts fit 100 columns


def print_summary(
    summary: Summary,
    arms: Sequence[ComparedArm],
    presentations: Presentations,
    console: Console,
    *,
    all_checks: bool = False,
    by_group: Sequence[list[TableRow]] = (),
    ranking: Ranking | None = None,
) -> None:
    if ranking and len(arms) > FEW_ARMS:
        figures = [*_ranking(ranking, arms), _plain(ranking_wording.HINT)]
    else:
        sections = run_table(arms, [*presentations, RESOURCES])
        figures = [_figures(list(summary.arms), [*sections, *by_group])]
    # All that came from a manifest or a subject is printed as plain text, never as markup.
    heading = Text(printable(_heading(summary, presentations)))
    notes = [Text(printable(it)) for it in _notes(summary, all_checks)]
    print_parts([heading, *figures, *notes, *_choices(ranking)], console)


def _heading(summary: Summary, presentations: Presentations) -> str:
    facts = [
        *(label for it in presentations for label in it.heading_labels(summary)),
        wording.counted(summary.selected_tasks - len(summary.void_tasks), "task"),
        f"{summary.split} split",
        f"{summary.scope} scope",
        *([f"{summary.rounds} rounds"] if summary.rounds > 1 else []),
    ]
    return ", ".join(facts) + (f" ({summary.label})" if summary.label else "")


def _notes(summary: Summary, all_checks: bool) -> Iterator[str]:
    yield from (it.in_words() for it in summary.task_sets)
    if summary.sandbox == "local":
        yield "Local sandbox: mounts, network and limits were not enforced."
    if summary.absent_corpora:
        yield f"Absent, so not competing for the page: {', '.join(summary.absent_corpora)}."
    yield from unproven_notes(summary)
    if summary.tokenizer is None:
        yield "Tokens are unknown: the run had no o200k_base vocabulary."
    for task, reason in summary.void_tasks.items():
        yield f"Task {task} is void: {reason}"
    yield from by_arms({name: arm.warnings for name, arm in summary.arms.items()})
    for name, arm in summary.arms.items():
        if arm.reason:
            yield f"{name} {state_of(arm.status)}: {arm.reason}"
        yield from wording.unknown_figures(name, arm)
        if arm.checks and (all_checks or (arm.provider and len(summary.arms) <= FEW_ARMS)):
            yield f"Proof of {name}:"
            for check in arm.checks:
                yield f"  {'pass' if check.passed else 'FAIL'}  {check.name}: {check.detail}"


def print_comparison(
    comparison: Comparison,
    presentations: Presentations,
    console: Console,
    *,
    all_tasks: bool = False,
    by: Sequence[str] = (),
) -> None:
    print_parts(list(_parts(comparison, presentations, all_tasks, by)), console)


def print_history(history: History, console: Console) -> None:
    parts = [
        _plain(f"{history_wording.heading(history)}. {history_wording.finding(history)}.", "bold")
    ]
    parts += (_plain(it, "yellow") for it in history_wording.alerts(history))
    for event in history_wording.events(history):
        parts += [Text(), _plain(event.heading, "bold")]
        for it in event.changes:
            line = f"  {it.direction:6} {history_wording.change_text(it)}"
            parts.append(_plain(line, _STYLES[it.direction]))
        parts += (_plain(f"  {it}", "yellow") for it in event.remarks)
        if event.flipped:
            tasks = some([history_wording.task_text(it) for it in event.flipped.tasks])
            parts.append(_plain(f"  Tasks that flipped on {event.flipped.series.title}: {tasks}"))
        if event.bisect_command:
            parts.append(_plain(f"  To find the commit: {shlex.join(event.bisect_command)}"))
    print_parts([*parts, Text(), *map(_plain, history.notes)], console)


def print_parts(parts: Sequence[Text | Table], console: Console) -> None:
    # A narrow terminal may wrap a line, but must not cut a figure short.
    unbounded = console.options.update_width(10_000)
    tables = [console.measure(it, options=unbounded) for it in parts if isinstance(it, Table)]
    console.width = max([console.width, *(table.maximum for table in tables)])
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, Text))


def _plain(line: str, style: str = "") -> Text:
    """Never markup, and always one line, whatever a manifest or a subject put in it."""
    return Text(printable(line).replace("\n", "\\n"), style)


def _parts(
    comparison: Comparison, presentations: Presentations, all_tasks: bool, by: Sequence[str]
) -> Iterator[Text | Table]:
    yield _plain(wording.heading(comparison), "bold")
    yield from (_plain(alert, "yellow") for alert in wording.alerts(comparison))
    is_brief = ranking_wording.leads(comparison) and not (all_tasks or by)
    if is_brief and comparison.ranking:
        yield from _ranking(comparison.ranking, comparison.arms, comparison)
        yield from map(_plain, (*ranking_wording.other_verdicts(comparison), ranking_wording.HINT))
    else:
        yield from _each_arm(comparison, presentations, all_tasks, by)
    yield from map(_plain, wording.footnotes(comparison, is_brief=is_brief))
    yield from _choices(comparison.ranking)
    for effect in comparison.effects:
        yield from _effect(effect, all_tasks)
    if not comparison.transcripts:
        yield from map(_plain, dict.fromkeys(it.hint for it in comparison.effects))
    for transcript in comparison.transcripts:
        yield from (Text(), _plain(transcript.heading, "bold"))
        for passage in transcript.passages:
            yield _plain(passage.title, "cyan")
            yield from (_plain(f"    {it.expandtabs(4)}") for it in passage.text.splitlines())


def _each_arm(
    comparison: Comparison, presentations: Presentations, all_tasks: bool, by: Sequence[str]
) -> Iterator[Text | Table]:
    sections = comparison_table(comparison, presentations)
    sections += group_sections(comparison, presentations, by)
    yield _figures([arm.name for arm in comparison.arms], sections)
    for arm in comparison.arms:
        if rows := [row for row in comparison.comparisons if row.arm == arm.name]:
            yield _plain(wording.pair_heading(comparison, arm.name), "bold")
            yield from _verdicts(rows)
    for arm in comparison.arms:
        yield from _changes(wording.changes_of(comparison, arm.name), all_tasks)


def _ranking(
    ranking: Ranking, arms: Sequence[ComparedArm], comparison: Comparison | None = None
) -> Iterator[Text | Table]:
    headings, rows = ranking_wording.table(ranking, comparison)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for number, heading in enumerate(headings):
        table.add_column(_plain(heading), justify="left" if number == 1 else "right")
    for row in rows:
        table.add_row(*map(_plain, row))
    yield table
    yield from map(_plain, (*ranking_wording.notes(ranking), *ranking_wording.failed_gates(arms)))


def _choices(ranking: Ranking | None) -> Iterator[Text]:
    for sentence, command in ranking_wording.choices(ranking):
        yield from (_plain(sentence), _plain(f"    {command}"))


def _effect(effect: Effect, all_tasks: bool) -> Iterator[Text | Table]:
    yield _plain(effect.heading, "bold")
    yield _figures(effect.conditions, [effect.rows])
    yield _plain(effect.basis, "bold")
    yield _plain(effect.remark, "yellow" if effect.is_in_doubt else "")
    yield from _verdicts(effect.comparisons)
    yield from _changes(effect.task_changes, all_tasks)
    yield from map(_plain, effect.notes)
    yield Text()


def _figures(names: Sequence[str], sections: list[list[TableRow]]) -> Table:
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False)
    table.columns[0].max_width = 2 * _TITLE_WIDTH
    for name in names:
        table.add_column(_plain(name), justify="right")
    for section in sections:
        for row in section:
            table.add_row(_plain(row.title), *map(_plain, row.cells))
        table.add_section()
    return table


def _verdicts(rows: list[MetricComparison]) -> Iterator[Text | Table]:
    """The advice stands under the table, once for all the metrics that share it."""
    if not rows:
        return
    table = Table(
        *wording.VERDICT_COLUMNS, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True
    )
    table.columns[0].max_width = _TITLE_WIDTH
    table.columns[-1].max_width = len("cannot tell")
    for column in table.columns[1:-1]:
        column.justify = "right"
    titles = defaultdict(list)
    for row in rows:
        cells = map(_plain, wording.verdict_cells(row)[:-1])
        word = wording.verdict_word(row) + (", see below" if wording.is_saving(row) else "")
        table.add_row(*cells, _plain(word, _STYLES[row.verdict]))
        if advice := wording.advice_text(row):
            titles[advice].append(row.definition.title)
    yield table
    if titles:
        yield from (_plain(f"  {', '.join(them)}: {advice}.") for advice, them in titles.items())
        yield Text()


def _changes(changes: list[TaskChange], all_tasks: bool) -> Iterator[Text]:
    changes, rest = wording.listed_changes(changes, all_tasks)
    if not changes:
        return
    yield _plain(f"Tasks that {changes[0].arm} won and lost", "bold")
    for change in changes:
        yield _plain(f"  {change.outcome:5} {change.task_id}: {wording.change_text(change)}")
        for detail in details(change):
            yield _plain(f"          {detail.title}: {detail.text}", "dim")
            yield from (_plain(f"              {line}") for line in detail.listing)
    if rest:
        yield _plain(f"  {rest}")
    yield Text()
