"""A comparison as GitHub-flavoured Markdown, for a pull request's comment."""

import re
from collections.abc import Iterable, Iterator, Sequence

from trufflebench.report import comparison_wording as wording
from trufflebench.report.figures import comparison_table, group_sections
from trufflebench.report.loss_wording import details
from trufflebench.report.presentation import Presentations
from trufflebench.report.publishing import published, published_command, without_own_home
from trufflebench.report.quoting import clipped
from trufflebench.support.progress import printable
from trufflebench.verdicts.comparison import (
    Comparison,
    Effect,
    MetricComparison,
    TableRow,
    TaskChange,
)

# GitHub makes links of mentions, references and addresses even when they are escaped, but never
# inside code.
_LINKABLE = re.compile(r"(?<!Recall)(?<!nDCG)(?<!Acc)@\w|#\d|://|www\.|:\w+:|GH-\d", re.IGNORECASE)
# GitHub refuses a comment of over 65,536 characters. The arms' lists of tasks share this many.
_ROOM_FOR_TASKS = 30_000
_LONGEST_DETAIL = 1_000


def render_markdown(
    comparison: Comparison,
    presentations: Presentations,
    *,
    all_tasks: bool = False,
    by: Sequence[str] = (),
) -> str:
    return "\n\n".join(filter(None, _blocks(comparison, presentations, all_tasks, by))) + "\n"


def _blocks(
    comparison: Comparison, presentations: Presentations, all_tasks: bool, by: Sequence[str]
) -> Iterator[str]:
    yield f"### trufflebench: {_text(wording.heading(comparison))}"
    yield "\n>\n".join(f"> {_text(alert)}" for alert in wording.alerts(comparison))
    room = _ROOM_FOR_TASKS // max(1, len(comparison.arms) - 1 + len(comparison.effects))
    for arm in comparison.arms:
        if rows := [row for row in comparison.comparisons if row.arm == arm.name]:
            yield f"#### {_text(wording.pair_heading(comparison, arm.name))}"
            yield _verdicts(rows)
            yield from _changes(wording.changes_of(comparison, arm.name), all_tasks, room)
    for effect in comparison.effects:
        yield from _effect(effect, all_tasks, room)
    yield "#### Figures"
    sections = comparison_table(comparison, presentations)
    sections += group_sections(comparison, presentations, by)
    figures = [row for section in sections for row in section]
    yield _figures([arm.name for arm in comparison.arms], figures)
    yield _notes(wording.footnotes(comparison))
    for transcript in comparison.transcripts:
        yield f"#### {_text(transcript.heading)}"
        for passage in transcript.passages:
            yield from (_text(passage.title), passage.text and fenced(published(passage.text)))


def _effect(effect: Effect, all_tasks: bool, room: int) -> Iterator[str]:
    yield f"#### {_text(effect.heading)}"
    yield _text(f"{effect.basis}. {effect.remark}")
    if effect.comparisons:
        yield _verdicts(effect.comparisons)
    yield _figures(effect.conditions, effect.rows)
    yield from _changes(effect.task_changes, all_tasks, room)
    yield _notes(effect.notes)


def _verdicts(rows: list[MetricComparison]) -> str:
    rules = [":--", *("--:" for _ in wording.VERDICT_COLUMNS[1:-1]), ":--"]
    return _table(wording.VERDICT_COLUMNS, rules, map(wording.verdict_cells, rows))


def _figures(names: Sequence[str], rows: list[TableRow]) -> str:
    rules = [":--", *("--:" for _ in names)]
    # Markdown drops the spaces that set a row under the one that it qualifies.
    cells = ([re.sub("^ +", "... ", row.title), *row.cells] for row in rows)
    return _table(["", *names], rules, cells)


def _notes(notes: Iterable[str]) -> str:
    return "\n".join(f"- {_text(note)}" for note in notes)


def _changes(changes: list[TaskChange], all_tasks: bool, room: int) -> Iterator[str]:
    """At most `room` characters of them, unless all were asked for."""
    items = []
    for change in wording.listed_changes(changes, all_tasks)[0]:
        item = "\n".join(_change(change))
        room -= len(item) + 1
        if room < 0 and not all_tasks:
            break
        items.append(item)
    if changes:
        yield from ("<details><summary>Tasks won and lost</summary>", "\n".join(items))
        if rest := len(changes) - len(items):
            yield f"And {rest:,} more, which --all-tasks lists."
        yield "</details>"


def _change(change: TaskChange) -> Iterator[str]:
    said = _text(clipped(wording.change_text(change), _LONGEST_DETAIL))
    yield f"- **{change.outcome}** {_code(change.task_id)}: {said}"
    for detail in details(change, published_command):
        yield f"  - {_code(detail.title)}: {_code(clipped(detail.text, _LONGEST_DETAIL))}"
        if detail.listing:
            block = fenced("\n".join(map(_one_line, detail.listing)))
            yield from (f"    {line}" for line in block.split("\n"))


def _table(header: Sequence[str], rules: list[str], rows: Iterable[Sequence[str]]) -> str:
    def escaped(row: Sequence[str]) -> list[str]:
        return [_text(cell).replace("|", "\\|") for cell in row]  # in code too

    return "\n".join(
        f"| {' | '.join(row)} |" for row in (escaped(header), rules, *map(escaped, rows))
    )


def _one_line(text: str) -> str:
    return printable(published(text)).replace("\n", "\\n")


def _text(text: str) -> str:
    words = _one_line(text).strip().split(" ")
    escaped = " ".join(_code(word) if _LINKABLE.search(word) else _escape(word) for word in words)
    # What would open a list or a quotation, if it came first in a block.
    return re.sub(r"^(?:(\d+)(?=[.)] )|(?=[-+] |>))", lambda it: f"{it[1] or ''}\\", escaped)


def _escape(word: str) -> str:
    # An underscore inside a word is no emphasis, and arms' names are full of them.
    return re.sub(r"[\\`*\[\]<&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", word)


def _code(text: str) -> str:
    text = _one_line(text)
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def fenced(text: str) -> str:
    """A block that nothing in the text can end."""
    fence = _fence(text, 3)
    shown = "\t".join(map(printable, without_own_home(text).replace("\r\n", "\n").split("\t")))
    return f"{fence}\n{shown}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
