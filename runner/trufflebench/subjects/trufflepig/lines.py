"""Replies in `--format lines`. Errors and other verbs stay JSON in that format."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from trufflebench.scoring.replies import NumberedLine
from trufflebench.subjects.trufflepig.control import CONTROL_BUDGET
from trufflebench.subjects.trufflepig.replies import Coverage, LaneStatus, Located, RawHit, RawPage
from trufflebench.subjects.trufflepig.wire import decode_line

VERBS = ("search", "more", "show", "refs", "map")

_HIT = re.compile(r"(\S+)\t([\w-]+)/(\S+):([0-9]{1,9})-([0-9]{1,9})(?:\t.*)?")
_SNIPPET = re.compile(r"  [0-9]+: .*")
# The first builds with this format give the revision and the bytes in place of the lines.
_HEADER = re.compile(
    r"(?P<path>\S+) \((?P<member>[\w-]+)\) "
    r"(?:lines [0-9]+-[0-9]+|\(empty\)|(?P<revision>[0-9a-f]+) [0-9]+-[0-9]+)"
)
_ROW = re.compile(r"([0-9]{1,9})\t(.*)")
_CURSOR = re.compile(r"(?:more |show )?(\S+)")  # older builds leave out the verb

_ASIDE = re.compile(r"\([^()]*\)")
_AFTER_THE_MEMBERS = re.compile(r"; (?:scope (?:home|all)\b|[\w-]+(?:, [\w-]+)*: ).*")
_INDEX_PROGRESS = re.compile(r"index (?:scanning|finalizing|maintenance)\b|run `")
_LANE = re.compile(r"(semantic|rerank) (?!complete)(\w+)")
_STATES = {"complete": "searched", "partial": "searched", "timed": "timed_out"}


class Shown(NamedTuple):
    file: Located
    lines: list[NumberedLine]
    is_verified: bool
    next: str | None


def is_in_lines(argv: Sequence[str]) -> bool:
    """An agent may choose the format call by call, so the arm's own does not tell."""
    return ("--format", "lines") in pairwise(argv)


def witness_argv(search: Sequence[str], page: bytes) -> list[str]:
    """Asks in JSON for the coverage of a search that was answered in lines.

    trufflepig keeps the coverage with the hits, so `more` gives it without searching again. A page
    with no hits names no set, so only a new search can tell.
    """
    pairs = enumerate(pairwise(search), start=1)
    verb = next(at for at, (before, it) in pairs if it == "search" and before != "--member")
    flags, words = list(search[:verb]), search[verb:]
    for flag in {"--format", "--budget", "--limit"} & set(flags):
        del flags[flags.index(flag) : flags.index(flag) + 2]
    if first_hit := re.match(rb"(\w+):1\t", page):
        words = ["more", f"{first_hit[1].decode()}@0"]
    return [*flags, "--json", "--budget", str(CONTROL_BUDGET), "--limit", "1", *words]


def read_page(stdout: bytes) -> RawPage | None:
    """In this format, the coverage omits a lane that is ready, like one that is switched off."""
    lines = _lines_of(stdout)
    end = next((at for at, it in enumerate(lines) if it.startswith("coverage: ")), None)
    if end is None:
        return None
    footer = _footer(lines[end:])
    return RawPage(
        hits=[_hit(it) for it in lines[:end] if not _SNIPPET.fullmatch(it)],
        next=_cursor(footer),
        truncated=footer.get("truncated") == "true",
        coverage=_coverage(footer["coverage"]),
    )


def read_show(stdout: bytes) -> Shown | None:
    first, *lines = _lines_of(stdout) or [""]
    rows = [row for row in map(_ROW.fullmatch, lines) if row]
    footer = _footer(lines[len(rows) :])
    if not (header := _HEADER.fullmatch(first)) or "verified" not in footer:
        return None
    has_escapes = footer.get("encoding") == "byte-escaped"
    return Shown(
        Located(**header.groupdict()),
        [NumberedLine(int(row[1]), tuple(_readings(row[2], has_escapes))) for row in rows],
        footer["verified"] == "true",
        _cursor(footer),
    )


def _lines_of(stdout: bytes) -> list[str]:
    """Empty unless it is whole text. Only LF ends a line."""
    try:
        *lines, rest = stdout.decode().split("\n")
    except UnicodeDecodeError:
        return []
    return [] if rest else lines


def _footer(lines: Iterable[str]) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition(": ") for line in lines)}


def _cursor(footer: dict[str, str]) -> str | None:
    cursor = _CURSOR.match(footer.get("next", ""))
    return cursor[1] if cursor else None


def _hit(line: str) -> RawHit | None:
    if not (hit := _HIT.fullmatch(line)):
        return None
    handle, member, path, first, last = hit.groups()
    # The `./` keeps the path from being read as an absolute one.
    return RawHit(
        handle=handle, member=member, path=f"./{path}", start_line=int(first), end_line=int(last)
    )


def _coverage(summary: str) -> list[Coverage]:
    """Reads `alpha complete; beta warming (why); semantic partial; scope home`.

    A part that is not known is taken for a member that was not searched.
    """
    while _ASIDE.search(summary):
        summary = _ASIDE.sub("...", summary)
    states: dict[str, str] = {}
    lanes: dict[str, str] = {}
    for part in _AFTER_THE_MEMBERS.sub("", summary).split("; "):
        if states and (lane := _LANE.fullmatch(part)):
            lanes[f"{lane[1]}_status"] = lane[2]
        elif not _INDEX_PROGRESS.match(part):
            member, state, *_ = *part.split(), "unknown", "unknown"
            states[member] = _STATES.get(state, state)
    issues = LaneStatus.model_validate(lanes)
    return [Coverage(member=name, state=state, issues=issues) for name, state in states.items()]


def _readings(text: str, has_escapes: bool) -> Iterator[bytes]:
    """The footer says that some line is escaped, but not which."""
    yield text.encode()
    if has_escapes and "\\x" in text and (unescaped := decode_line(text, "byte-escaped")):
        yield unescaped
