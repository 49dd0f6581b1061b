"""Which files of a corpus a tool would index."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

# As in ripgrep, a later kind of file overrides an earlier one. Within a kind, the nearest wins.
_IGNORE_FILES = (".git/info/exclude", ".gitignore", ".ignore")

# pathspec lets a pattern match all that lies below a match, so `!src` would bring back
# `src/x.log`. Git judges each entry alone. Ending both pattern and path with a mark does that.
_FILE_MARK, _DIRECTORY_MARK, _EITHER_MARK = "\0f", "\0d", "\0?"


class IndexRules(NamedTuple):
    pruned_names: frozenset[str]
    largest_bytes: int  # a larger file is findable by its name alone

    def reads(self, content: bytes) -> bool:
        """Whether a file's content is indexed, and not only its name."""
        return len(content) <= self.largest_bytes and b"\0" not in content


class _IgnoreFile(NamedTuple):
    strength: int
    directory: str
    spec: GitIgnoreSpec


def indexable_files(root: Path, indexed: IndexRules) -> Iterator[str]:
    """Root-relative paths in a stable order: hidden files too, but no link or ignored file.

    A directory that cannot be listed raises OSError.
    """
    return _walk(root, indexed.pruned_names, "", [])


def _walk(
    root: Path, pruned: frozenset[str], prefix: str, inherited: list[_IgnoreFile]
) -> Iterator[str]:
    with os.scandir(f"{root}/{prefix}") as listing:
        entries = sorted(listing, key=lambda entry: os.fsencode(entry.name))
    own = _rules_in(root, prefix) if any(it.name.startswith(".") for it in entries) else ()
    rules = sorted([*inherited, *own], key=lambda it: it.strength)
    for entry in entries:
        path = prefix + entry.name
        if entry.name in pruned:
            continue
        if entry.is_dir(follow_symlinks=False):
            if not _is_ignored(path + _DIRECTORY_MARK, rules):
                yield from _walk(root, pruned, path + "/", rules)
        elif entry.is_file(follow_symlinks=False) and not _is_ignored(path + _FILE_MARK, rules):
            yield path


def _rules_in(root: Path, directory: str) -> Iterator[_IgnoreFile]:
    for strength, name in enumerate(_IGNORE_FILES):
        if os.path.isfile(file := root / directory / name):
            lines = file.read_text("utf-8-sig", errors="surrogateescape").split("\n")
            patterns = filter(_is_pattern, map(_marked, lines))
            yield _IgnoreFile(strength, directory, GitIgnoreSpec.from_lines(patterns))


def _marked(line: str) -> str:
    pattern = re.sub(r"(?<!\\) +$", "", line)
    mark = _DIRECTORY_MARK if pattern.endswith("/") else _EITHER_MARK
    # `**` spans directories only as a whole component, which the mark would end.
    return re.sub(r"(?<=/)\*\*$", "**/*", pattern.removesuffix("/")) + mark


def _is_pattern(line: str) -> bool:
    """Git passes over a malformed line, where pathspec would refuse the whole file."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True


def _is_ignored(marked_path: str, rules: list[_IgnoreFile]) -> bool:
    for _, directory, spec in reversed(rules):
        verdict = spec.check_file(marked_path.removeprefix(directory)).include
        if verdict is not None:
            return verdict
    return False
