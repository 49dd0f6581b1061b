"""A comparison as GitHub-flavoured Markdown, for a pull request's comment."""

import re
from collections.abc import Iterable, Iterator, Sequence

from trufflebench.formats.comparison import Comparison
from trufflebench.progress import printable
from trufflebench.report import comparison_wording as wording
from trufflebench.report.comparison_figures import figure_sections

# GitHub makes links of mentions, references and addresses even when they are escaped, but never
# inside code.
_LINKABLE = re.compile(r"(?<!Recall)@\w|#\d|://|www\.|:\w+:|GH-\d", re.IGNORECASE)


def render_markdown(comparison: Comparison, *, all_tasks: bool = False) -> str:
    return "\n\n".join(filter(None, _blocks(comparison, all_tasks))) + "\n"


def _blocks(comparison: Comparison, all_tasks: bool) -> Iterator[str]:
    yield f"### trufflebench: {_text(wording.heading(comparison))}"
    yield "\n>\n".join(f"> {_text(alert)}" for alert in wording.alerts(comparison))
    for arm in comparison.arms:
        if rows := [row for row in comparison.comparisons if row.arm == arm.name]:
            yield f"#### {_text(wording.pair_heading(comparison, arm.name))}"
            cells = (wording.verdict_cells(row) for row in rows)
            rules = [":--", *("--:" for _ in wording.VERDICT_COLUMNS[1:-1]), ":--"]
            yield _table(wording.VERDICT_COLUMNS, rules, cells)
            yield from _changes(comparison, arm.name, all_tasks)
    yield "#### Figures"
    yield _table(
        ["", *(arm.name for arm in comparison.arms)],
        [":--", *("--:" for _ in comparison.arms)],
        ([title, *cells] for section in figure_sections(comparison) for title, cells in section),
    )
    yield "\n".join(f"- {_text(note)}" for note in wording.footnotes(comparison))


def _changes(comparison: Comparison, arm: str, all_tasks: bool) -> Iterator[str]:
    changes, rest = wording.listed_changes(comparison, arm, all_tasks)
    if not changes:
        return
    lines = []
    for change in changes:
        lines.append(
            f"- **{change.outcome}** {_code(change.task_id)}: {_text(wording.change_text(change))}"
        )
        lines += (f"  - {_code(name)}: {_code(hits)}" for name, hits in wording.rankings(change))
    yield from ("<details><summary>Tasks won and lost</summary>", "\n".join(lines))
    yield from (rest, "</details>")


def _table(header: Sequence[str], rules: list[str], rows: Iterable[Sequence[str]]) -> str:
    def escaped(row: Sequence[str]) -> list[str]:
        return [_text(cell).replace("|", "\\|") for cell in row]  # in code too

    return "\n".join(
        f"| {' | '.join(row)} |" for row in (escaped(header), rules, *map(escaped, rows))
    )


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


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
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
