"""Which files of a corpus trufflepig would index."""

import os
from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

PRUNED_NAMES = frozenset({".git", ".trufflepig", "node_modules", "target"})
LARGEST_INDEXED_BYTES = 2 * 1024 * 1024  # a larger file is findable by its name alone

# Weakest first: within a directory, a later file's rules override an earlier one's.
_IGNORE_FILES = (".git/info/exclude", ".gitignore", ".ignore")

_Rules = list[tuple[str, GitIgnoreSpec]]  # each with the directory that it is relative to


def indexable_files(root: Path) -> Iterator[str]:
    """Root-relative paths in a stable order: hidden files too, but no link or ignored file.

    A directory that cannot be listed raises OSError.
    """
    return _walk(root, "", [])


def _walk(root: Path, prefix: str, inherited: _Rules) -> Iterator[str]:
    rules = inherited + [(prefix, spec) for spec in _ignore_specs(root / prefix)]
    with os.scandir(root / prefix) as listing:
        entries = sorted(listing, key=lambda entry: os.fsencode(entry.name))
    for entry in entries:
        path = prefix + entry.name
        if entry.name in PRUNED_NAMES:
            continue
        if entry.is_dir(follow_symlinks=False):
            if not _is_ignored(path + "/", rules):
                yield from _walk(root, path + "/", rules)
        elif entry.is_file(follow_symlinks=False) and not _is_ignored(path, rules):
            yield path


def _ignore_specs(directory: Path) -> Iterator[GitIgnoreSpec]:
    for name in _IGNORE_FILES:
        if os.path.isfile(directory / name):
            text = (directory / name).read_text("utf-8-sig", errors="surrogateescape")
            yield GitIgnoreSpec.from_lines(filter(_is_pattern, text.split("\n")))


def _is_pattern(line: str) -> bool:
    """Git passes over a malformed line, where pathspec would refuse the whole file."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True


def _is_ignored(path: str, rules: _Rules) -> bool:
    for directory, spec in reversed(rules):
        verdict = spec.check_file(path.removeprefix(directory)).include
        if verdict is not None:
            return verdict
    return False
