"""A comparison as GitHub-flavoured Markdown, for a pull request's comment."""

import html
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from trufflebench.report import comparison_wording as wording
from trufflebench.report import ranking_wording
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
_LONGEST_COMMENT = 65_536  # characters; GitHub refuses a longer one
_ROOM_FOR_TASKS = 30_000  # which the arms' lists of tasks share
_ROOM_FOR_ALERTS = 12_000
_LONGEST_DETAIL = 1_000
_CUT = "The rest would not fit into a comment. `--all-tasks` prints it all."


def render_markdown(
    comparison: Comparison,
    presentations: Presentations,
    *,
    all_tasks: bool = False,
    by: Sequence[str] = (),
) -> str:
    """It fits a comment, unless every task or a transcript was asked for."""
    blocks = list(filter(None, _blocks(comparison, presentations, all_tasks, by)))
    if not (all_tasks or comparison.transcripts):
        blocks = _within(blocks, _LONGEST_COMMENT - 1, "\n\n", _CUT)
    return "\n\n".join(blocks) + "\n"


def _within(parts: Sequence[str], room: int, joint: str, ending: str) -> list[str]:
    """The first parts that fit when they are joined, and `ending` if any is left out."""
    if len(joint.join(parts)) <= room:
        return list(parts)
    lengths = accumulate(len(it) + len(joint) for it in parts)
    return [*parts[: bisect_right(list(lengths), room - len(ending))], ending]


def _blocks(
    comparison: Comparison, presentations: Presentations, all_tasks: bool, by: Sequence[str]
) -> Iterator[str]:
    yield f"### trufflebench: {_text(wording.heading(comparison))}"
    alerts = [f"> {_text(alert)}" for alert in wording.alerts(comparison)]
    if not all_tasks:
        alerts = _within(alerts, _ROOM_FOR_ALERTS, "\n>\n", f"> {_CUT}")
    yield "\n>\n".join(alerts)
    for sentence, command in ranking_wording.choices(comparison.ranking, published_command):
        yield from (_text(sentence), fenced(command))
    if ranking_wording.leads(comparison) and not (all_tasks or by):
        yield from _ranked(comparison)
    else:
        yield from _each_arm(comparison, presentations, all_tasks, by)
    for transcript in comparison.transcripts:
        yield f"#### {_text(transcript.heading)}"
        for passage in transcript.passages:
            yield from (_text(passage.title), passage.text and fenced(published(passage.text)))


def _each_arm(
    comparison: Comparison, presentations: Presentations, all_tasks: bool, by: Sequence[str]
) -> Iterator[str]:
    room = _ROOM_FOR_TASKS // max(1, len(comparison.arms) - 1 + len(comparison.effects))
    for arm in comparison.arms:
        if rows := [row for row in comparison.comparisons if row.arm == arm.name]:
            yield f"#### {_text(wording.pair_heading(comparison, arm.name))}"
            yield _verdicts(rows)
            yield _changes(wording.changes_of(comparison, arm.name), all_tasks, room)
    for effect in comparison.effects:
        yield from _effect(effect, all_tasks, room)
    yield "#### Figures"
    sections = comparison_table(comparison, presentations)
    sections += group_sections(comparison, presentations, by)
    figures = [row for section in sections for row in section]
    yield _figures([arm.name for arm in comparison.arms], figures)
    yield _notes(wording.footnotes(comparison))


def _ranked(comparison: Comparison) -> Iterator[str]:
    """What matters most comes first, since the end may be cut."""
    ranking = comparison.ranking
    assert ranking
    headings, rows = ranking_wording.table(ranking, comparison)
    lines = _table(headings, ["--:", ":--", *("--:" for _ in headings[2:])], rows).split("\n")
    yield "\n".join(_within(lines, _ROOM_FOR_TASKS, "\n", f"\n{_CUT}"))
    gates = ranking_wording.failed_gates(comparison.arms)
    yield _notes([*gates, *ranking_wording.other_verdicts(comparison)])
    yield _notes([*ranking_wording.notes(ranking), *wording.footnotes(comparison, is_brief=True)])
    for effect in comparison.effects:
        yield from _effect(effect, False, 0)
    for arm in ranking.arms:
        if own := [row for row in comparison.comparisons if row.arm == arm.name]:
            heading = wording.pair_heading(comparison, arm.name)
            yield _folded(f"<code>{html.escape(_one_line(heading))}</code>", _verdicts(own))


def _folded(summary: str, *blocks: str) -> str:
    return "\n\n".join(
        [f"<details><summary>{summary}</summary>", *filter(None, blocks), "</details>"]
    )


def _effect(effect: Effect, all_tasks: bool, room: int) -> Iterator[str]:
    yield f"#### {_text(effect.heading)}"
    yield _text(f"{effect.basis}. {effect.remark}")
    if effect.comparisons:
        yield _verdicts(effect.comparisons)
    yield _figures(effect.conditions, effect.rows)
    yield _changes(effect.task_changes, all_tasks, room)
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


def _changes(changes: list[TaskChange], all_tasks: bool, room: int) -> str:
    """At most `room` characters of them, unless all were asked for."""
    items = []
    for change in wording.listed_changes(changes, all_tasks)[0]:
        item = "\n".join(_change(change))
        room -= len(item) + 1
        if room < 0 and not all_tasks:
            break
        items.append(item)
    rest = len(changes) - len(items)
    more = f"And {rest:,} more, which --all-tasks lists." if rest else ""
    return _folded("Tasks won and lost", "\n".join(items), more) if changes else ""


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
