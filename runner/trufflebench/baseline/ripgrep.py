"""What a careful agent gets from ripgrep: the files where the query's rarer words come together."""

import math
import os
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from trufflebench.baseline.errors import CallError
from trufflebench.baseline.words import query_words

_Matches = list[tuple[int, str]]  # a file's line numbers, in order, each with a stem found there

_WINDOW_LINES = 20  # about what `rg --context 10` shows
_LINES_ABOVE = 2
_TIMEOUT_SECONDS = 20
_SUFFIX = re.compile(r"(?<=[a-z]{4})(?:ing|ies|ed|es|(?<!s)s)$")
_MATCH_ROW = re.compile(rb"\./([^\0]+)\0(\d+):(.*)\n")
# The files that `index` walks, whatever the user's own settings are.
_WALK_FLAGS = (
    "--no-config",
    "--hidden",
    "--no-require-git",
    "--no-ignore-parent",
    "--no-ignore-global",
    "--no-ignore-messages",
    "--no-messages",
)
_SEARCH_FLAGS = (
    "--ignore-case",
    "--only-matching",
    "--line-number",
    "--text",  # or notices about binary files would come between the rows
    "--encoding=none",
)


class RankedFile(NamedTuple):
    path: str
    first_line: int  # of the window in which its words come together
    last_line: int
    matches_name: bool


def rank_files(
    root: Path, query: str, pruned_names: Iterable[str], largest_bytes: int
) -> list[RankedFile]:
    stems = {_SUFFIX.sub("", word.lower()) for word in query_words(query)}
    if not stems:
        return []
    # Longest first, because the first alternative to match wins.
    pattern = "|".join(map(_pattern_for, sorted(stems, key=lambda stem: (-len(stem), stem))))
    walk = [f"--glob=!{it}" for it in sorted(pruned_names)]
    matches = _search_contents(root, [*walk, f"--max-filesize={largest_bytes}"], pattern)
    paths = _list_files(root, walk)
    in_name = {path: set(re.findall(pattern, path.lower())) for path in paths}
    anywhere = {
        path: found
        for path in paths
        if (found := in_name[path] | {stem for _, stem in matches[path]})
    }
    files_with = Counter(stem for found in anywhere.values() for stem in found)
    rarity = {stem: math.log(1 + len(paths) / count) for stem, count in files_with.items()}

    ranking = []
    for path, found in anywhere.items():
        window_weight, line = _best_window(matches[path], rarity)
        score = window_weight + _weight(found, rarity) + _weight(in_name[path], rarity)
        ranking.append((-score, -len(matches[path]), os.fsencode(path), path, line))
    return [
        RankedFile(path, max(1, line - _LINES_ABOVE), line + _WINDOW_LINES - 1, bool(in_name[path]))
        for *_, path, line in sorted(ranking)
    ]


def _pattern_for(stem: str) -> str:
    """A stem has no character that needs escaping. A short one would match inside most words."""
    return rf"\b{stem}\b" if len(stem) < 3 and stem.isascii() else stem


def _best_window(matches: _Matches, rarity: dict[str, float]) -> tuple[float, int]:
    """The weight and first line of the earliest window whose distinct stems weigh the most."""
    best = (0.0, 1)
    next_seen: dict[str, int] = {}
    for line, stem in reversed(matches):
        next_seen[stem] = line
        nearby = [other for other, seen in next_seen.items() if seen < line + _WINDOW_LINES]
        if (weight := _weight(nearby, rarity)) >= best[0]:
            best = (weight, line)
    return best


def _weight(stems: Iterable[str], rarity: dict[str, float]) -> float:
    return math.fsum(rarity[stem] for stem in stems)  # unlike `sum`, the same in any order


def _search_contents(root: Path, flags: list[str], pattern: str) -> defaultdict[str, _Matches]:
    matches = defaultdict(list)
    for row in _MATCH_ROW.finditer(_ripgrep(root, *flags, *_SEARCH_FLAGS, "--regexp", pattern)):
        path, line, text = row.groups()
        matches[os.fsdecode(path)].append((int(line), text.decode().lower()))
    return matches


def _list_files(root: Path, flags: list[str]) -> list[str]:
    listing = os.fsdecode(_ripgrep(root, *flags, "--files"))
    return [path.removeprefix("./") for path in listing.split("\0")[:-1]]


def _ripgrep(root: Path, *arguments: str) -> bytes:
    command = [find_ripgrep(), *_WALK_FLAGS, "--null", *arguments, "./"]
    try:
        finished = subprocess.run(command, cwd=root, capture_output=True, timeout=_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise CallError("timed_out", f"rg ran for more than {_TIMEOUT_SECONDS} s") from None
    # Status 1 is no match, and status 2 with no message is a file that could not be read.
    if finished.returncode < 0 or (finished.returncode > 1 and finished.stderr):
        message = finished.stderr.decode(errors="replace").strip()
        raise CallError("ripgrep_failed", f"status {finished.returncode}: {message}")
    return finished.stdout


def find_ripgrep() -> str:
    program = shutil.which("rg")
    if program is None:
        raise CallError("ripgrep_missing", "the grep ranker needs `rg` on PATH; install ripgrep")
    return program
