"""A comparison for the terminal: the figures, the verdicts, then the tasks behind them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trufflebench.report import comparison_wording as wording
from trufflebench.report.comparison_figures import Row, figure_sections
from trufflebench.support.progress import printable
from trufflebench.verdicts.comparison import Comparison, MetricComparison, TaskChange, TrialEffect
from trufflebench.verdicts.metrics import METRICS
from trufflebench.workloads.trials import wording as trial_wording

_STYLES = {"better": "bold green", "worse": "bold red", "cannot_tell": ""}
_TITLE_WIDTH = 28  # with a longer one wrapped, the verdicts fit 100 columns


def print_comparison(comparison: Comparison, console: Console, *, all_tasks: bool = False) -> None:
    parts = list(_parts(comparison, all_tasks))
    # A narrow terminal may wrap a line, but must not cut a figure short.
    unbounded = console.options.update_width(10_000)
    tables = [console.measure(it, options=unbounded) for it in parts if isinstance(it, Table)]
    console.width = max(console.width, *(table.maximum for table in tables))
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, Text))


def _plain(line: str, style: str = "") -> Text:
    """Never markup, and always one line, whatever a manifest or a subject put in it."""
    return Text(printable(line).replace("\n", "\\n"), style)


def _parts(comparison: Comparison, all_tasks: bool) -> Iterator[Text | Table]:
    yield _plain(wording.heading(comparison), "bold")
    yield from (_plain(alert, "yellow") for alert in wording.alerts(comparison))
    yield _figures([arm.name for arm in comparison.arms], figure_sections(comparison))
    for arm in comparison.arms:
        if rows := [row for row in comparison.comparisons if row.arm == arm.name]:
            yield _plain(wording.pair_heading(comparison, arm.name), "bold")
            yield from _verdicts(rows)
    for arm in comparison.arms:
        yield from _changes(wording.changes_of(comparison, arm.name), all_tasks)
    yield from map(_plain, wording.footnotes(comparison))
    for effect in comparison.trials:
        yield from _trials(effect, all_tasks)
    if comparison.trials and not comparison.transcripts:
        yield _plain("--transcript TRIAL or TASK prints transcripts. The report holds them all.")
    for transcript in comparison.transcripts:
        yield from (Text(), _plain(transcript.heading, "bold"))
        for passage in transcript.passages:
            yield _plain(passage.title, "cyan")
            yield from (_plain(f"    {it.expandtabs(4)}") for it in passage.text.splitlines())


def _trials(effect: TrialEffect, all_tasks: bool) -> Iterator[Text | Table]:
    yield _plain(trial_wording.heading(effect), "bold")
    yield _figures(trial_wording.SOLVER_ARMS, [trial_wording.figure_rows(effect)])
    yield _plain(trial_wording.basis(effect), "bold")
    is_whole = effect.uptake_trials == effect.assisted_trials
    yield _plain(trial_wording.uptake_text(effect), "" if is_whole else "yellow")
    yield from _verdicts(effect.comparisons)
    yield from _changes(effect.task_changes, all_tasks)
    yield from map(_plain, trial_wording.footnotes(effect))
    yield Text()


def _figures(names: Sequence[str], sections: list[list[Row]]) -> Table:
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False)
    table.columns[0].max_width = 2 * _TITLE_WIDTH
    for name in names:
        table.add_column(_plain(name), justify="right")
    for section in sections:
        for title, cells in section:
            table.add_row(_plain(title), *map(_plain, cells))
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
    for column in table.columns[1:-1]:
        column.justify = "right"
    titles = defaultdict(list)
    for row in rows:
        cells = map(_plain, wording.verdict_cells(row)[:-1])
        table.add_row(*cells, _plain(wording.verdict_word(row), _STYLES[row.verdict]))
        if advice := wording.advice_text(row):
            titles[advice].append(METRICS[row.metric].title)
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
        for name, ranking in wording.rankings(change):
            yield _plain(f"          {name}: {ranking}", "dim")
    if rest:
        yield _plain(f"  {rest}")
    yield Text()
