"""Which labelled lines a solver was given, by whatever tool and in whatever wrapping."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from trufflebench.tasks.task import Label, Task
from trufflebench.workloads.trials.events import ToolCall
from trufflebench.workloads.trials.summary import VerbatimEvidence

_SHORTEST_LINE = 8
_COMMON_WORDS = frozenset(
    """and async await break case catch const continue def default defer elif else elseif end endif
    err error except exception false finally for func function let loop mut new nil none not null
    nullptr pass private pub public raise return self some static then this throw true try unsafe
    var void while""".split()  # noqa: SIM905
)
# What may precede a line: `path:12:`, `path-12-`, `path:`, `  12<tab>`, `12 |`, a diff's mark.
_PREFIX_END = re.compile(r"(?:^|[:|→]|\d-?|^[-+<>])\s*$")
_LINE_NUMBER = re.compile(r"(?:^|[:-])\d+[\s:|→-]*$")
_BETWEEN_QUOTES = re.compile(r'(?:[^"\\\n]|\\.)+')
_SHELL_QUOTING = re.compile(r"""[\s'"\\]""")


def verbatim_evidence(
    task: Task, by_sha256: Mapping[str, bytes], calls: Iterable[ToolCall]
) -> VerbatimEvidence:
    labels = [
        it for label in task.labels if (it := _distinctive_lines(label, task.labels, by_sha256))
    ]
    wanted = {line for lines in labels for line in lines}
    seen: set[str] = set()
    typed, tokens, to_first, to_all = "", 0, None, None
    for call in calls:
        tokens += call.tokens
        typed += _SHELL_QUOTING.sub("", call.command) + "\n"
        delivered = [*_lines_in(call.stdout), *_lines_in(call.stderr)]
        seen |= _read_lines(wanted, delivered, typed, [label.path for label in task.labels])
        if seen and to_first is None:
            to_first = tokens
        if seen and seen == wanted and to_all is None:
            to_all = tokens
    return VerbatimEvidence(
        lines_seen=len(seen),
        lines_total=len(wanted),
        line_recall=len(seen) / len(wanted) if wanted else None,
        labels_seen=sum(not lines.isdisjoint(seen) for lines in labels),
        labels_whole=sum(lines <= seen for lines in labels),
        labels_total=len(labels),
        tokens_to_first_line=to_first,
        tokens_to_all_lines=to_all,
    )


def _read_lines(
    wanted: set[str], delivered: Sequence[str], typed: str, paths: Sequence[str]
) -> set[str]:
    """The wanted lines that one call delivered.

    An agent could type a line and have the shell print it back. So if it had typed every one of
    them, each counts only if it comes with a line number or its path, as in `net.rs:12:`.
    """
    prefixes = {line: found for line in wanted if (found := _prefixes(line, delivered))}
    if any(_SHELL_QUOTING.sub("", line) not in typed for line in prefixes):
        return set(prefixes)
    return {line for line, found in prefixes.items() if any(_is_place(it, paths) for it in found)}


def _distinctive_lines(
    label: Label, labels: Sequence[Label], by_sha256: Mapping[str, bytes]
) -> set[str]:
    """The label's lines, except trivial ones and those that also occur elsewhere in its file."""
    inside, elsewhere = set(), set()
    for match in re.finditer(rb"\S(?:[^\n]*\S)?", by_sha256[label.sha256]):
        with suppress(UnicodeDecodeError):  # each tool spells such a line in its own way
            line = match[0].decode().removeprefix("\ufeff").strip()
            holders = [it for it in labels if it.overlaps(match.span())]
            if label in holders:
                inside.add(line)
            elif all(it.path != label.path for it in holders):
                elsewhere.add(line)
    return {line for line in inside - elsewhere if not _is_trivial(line)}


def _is_trivial(line: str) -> bool:
    words = {word.lower() for word in re.findall(r"[^\W\d]\w{2,}", line)}
    return len(line) < _SHORTEST_LINE or words <= _COMMON_WORDS


def _lines_in(output: str) -> Iterator[str]:
    """The output's lines, and the lines inside any JSON string in it, even if the JSON was cut."""
    texts = [output]
    for escaped in _BETWEEN_QUOTES.findall(output):
        with suppress(ValueError):
            texts.append(json.loads(f'"{escaped}"'))
    return (line.replace("\ufeff", "").strip() for text in texts for line in text.split("\n"))


def _prefixes(line: str, delivered: Iterable[str]) -> list[str]:
    """What stands before `line`, wherever all of it was delivered."""
    before = (it.removesuffix(line) for it in delivered if it.endswith(line))
    return [it for it in before if _PREFIX_END.search(it)]


def _is_place(prefix: str, paths: Iterable[str]) -> bool:
    return bool(_LINE_NUMBER.search(prefix)) or any(path in prefix for path in paths)
