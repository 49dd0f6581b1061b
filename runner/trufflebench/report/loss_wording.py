"""What is said under a task that was won or lost, as plain text."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import NamedTuple
from urllib.parse import unquote

from trufflebench.scoring.misses import miss_in_words
from trufflebench.support.documents import in_one_line
from trufflebench.verdicts.comparison import QuotedLabel, TaskChange

_MOST_LABELS = 4
_MOST_LINES = 5

Lines = tuple[int, int] | None


class Detail(NamedTuple):
    title: str
    text: str
    listing: Sequence[str] = ()  # numbered lines of source


def details(
    change: TaskChange, as_command: Callable[[Iterable[str]], str] = shlex.join
) -> Iterator[Detail]:
    if change.query is not None:
        yield Detail("query", in_one_line(change.query))
    for label in change.labels[:_MOST_LABELS]:
        sides = ((change.baseline, label.baseline_miss), (change.arm, label.arm_miss))
        fates = "; ".join(f"{name}: {fate(miss)}" for name, miss in sides)
        yield Detail("label", f"{place(label)} ({fates})", list(_listing(label)))
    if rest := len(change.labels[_MOST_LABELS:]):
        yield Detail("label", f"and {rest:,} more, which --json lists")
    for name, ranking, lines in (
        (change.baseline, change.baseline_ranking, change.baseline_hit_lines),
        (change.arm, change.arm_ranking, change.arm_hit_lines),
    ):
        if ranking is not None:
            yield Detail(name, _hits(ranking, lines))
    yield from (Detail("note", remark) for remark in change.remarks)
    if change.bisect_command:
        yield Detail("bisect", as_command(change.bisect_command))


def by_line(named: str, change: TaskChange) -> str:
    """One of `labels_lost` or `labels_gained`, with lines in place of bytes if those are known."""
    for it in change.labels:
        if (
            it.span
            and it.lines
            and unquote(named) == f"{it.file} (bytes {it.span[0]}-{it.span[1]})"
        ):
            return place(it)
    return named


def fate(miss: str | None) -> str:
    return miss_in_words(miss) if miss else "shown"


def place(label: QuotedLabel) -> str:
    return label.file + (at_lines(label.lines) if label.lines else f", {extent(label)}")


def extent(label: QuotedLabel) -> str:
    if label.span is None:
        return "whole file"
    if label.lines is None:
        return f"bytes {label.span[0]} to {label.span[1]}"
    first, last = label.lines
    return f"line {first}" if first == last else f"lines {first} to {last}"


def at_lines(lines: Lines) -> str:
    if lines is None:
        return ""
    return f":{lines[0]}" if lines[0] == lines[1] else f":{lines[0]}-{lines[1]}"


def _listing(label: QuotedLabel) -> Iterator[str]:
    if label.lines:
        (first, last), shown = label.lines, label.source[:_MOST_LINES]
        width = len(str(last))
        for number, line in enumerate(shown, start=first):
            yield f"{number:>{width}}  {line.expandtabs(4)}".rstrip()
        if first + len(shown) <= last:
            yield "..."


def _hits(ranking: Sequence[str | None], lines: Sequence[Lines]) -> str:
    hits = enumerate(zip(ranking, chain(lines, repeat(None)), strict=False), start=1)
    said = (f"{rank}. {file or '(no corpus file)'}{at_lines(at)}" for rank, (file, at) in hits)
    return "  ".join(said) or "no hits"
