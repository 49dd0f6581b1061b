"""A comparison for the terminal: the figures, the verdicts, then the tasks behind them."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trufflebench.formats.comparison import Comparison, MetricComparison
from trufflebench.progress import printable
from trufflebench.report import comparison_wording as wording
from trufflebench.report.comparison_figures import figure_sections

_STYLES = {"better": "bold green", "worse": "bold red", "cannot_tell": ""}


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
    yield _figures(comparison)
    for arm in comparison.arms:
        if rows := [row for row in comparison.comparisons if row.arm == arm.name]:
            yield _plain(wording.pair_heading(comparison, arm.name), "bold")
            yield _verdicts(rows)
    for arm in comparison.arms:
        yield from _changes(comparison, arm.name, all_tasks)
    yield from map(_plain, wording.footnotes(comparison))


def _figures(comparison: Comparison) -> Table:
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False)
    for arm in comparison.arms:
        table.add_column(_plain(arm.name), justify="right")
    for section in figure_sections(comparison):
        for title, cells in section:
            table.add_row(_plain(title), *map(_plain, cells))
        table.add_section()
    return table


def _verdicts(rows: list[MetricComparison]) -> Table:
    table = Table(*wording.VERDICT_COLUMNS, box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns[1:-1]:
        column.justify = "right"
    table.columns[-1].max_width = 44  # longer advice wraps
    for row in rows:
        *cells, verdict = wording.verdict_cells(row)
        table.add_row(*map(_plain, cells), _plain(verdict, _STYLES[row.verdict]))
    return table


def _changes(comparison: Comparison, arm: str, all_tasks: bool) -> Iterator[Text]:
    changes, rest = wording.listed_changes(comparison, arm, all_tasks)
    if not changes:
        return
    yield _plain(f"Tasks that {arm} won and lost", "bold")
    for change in changes:
        yield _plain(f"  {change.outcome:5} {change.task_id}: {wording.change_text(change)}")
        for name, ranking in wording.rankings(change):
            yield _plain(f"          {name}: {ranking}", "dim")
    if rest:
        yield _plain(f"  {rest}")
    yield Text()
