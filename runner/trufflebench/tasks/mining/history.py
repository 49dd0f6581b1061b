"""The commits after a base with their patches, and where each line of the base is in them."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trufflebench.sources.git import git_lines, unquoted_path

# Whatever a user's settings could change is spelled out, so that all users mine the same tasks.
_LOG = (
    *("-c", "core.quotePath=true", "-c", "core.attributesFile=/dev/null", "log"),
    *("--reverse", "--topo-order", "--format=%x00%H %P%x00%s", "--encoding=UTF-8"),
    *("--patch", "--unified=0", "--inter-hunk-context=0", "--full-index", "--root"),
    *("--diff-merges=first-parent", "--find-renames", "-l1000", "-O/dev/null"),
    *("--diff-algorithm=myers", "--indent-heuristic", "--ignore-submodules=all"),
    *("--src-prefix=a/", "--dst-prefix=b/", "--no-relative", "--no-color", "--no-ext-diff"),
    *("--no-textconv", "--no-show-signature", "--no-notes"),
)
_HUNK_HEADER = re.compile(rb"@@ -(\d+)(,0)?")


@dataclass
class Hunk:
    start: int  # how many lines of the old file come before it
    removed: list[bytes] = field(default_factory=list)
    added: list[bytes] = field(default_factory=list)


@dataclass
class Patch:
    """One file's change. A path is empty where the file is absent, or git shows no lines."""

    old_path: str = ""
    new_path: str = ""
    old_blob: str = ""
    new_blob: str = ""
    hunks: list[Hunk] = field(default_factory=list)


@dataclass
class Change:
    commit: str
    is_merge: bool
    subject: str
    patches: list[Patch] = field(default_factory=list)


def changes_between(repository: Path, base: str, until: str) -> Iterator[Change]:
    """Parents first. Commits that are added later, merged branches too, come after these."""
    return _parse(git_lines(repository, *_LOG, f"{base}..{until}", "--"))


def blobs_at(repository: Path, commit: str) -> dict[str, str]:
    listing = git_lines(repository, "-c", "core.quotePath=true", "ls-tree", "-r", commit)
    entries = (line.split(b"\t", 1) for line in listing)
    return {unquoted_path(name): about.split()[2].decode() for about, name in entries}


def _parse(lines: Iterable[bytes]) -> Iterator[Change]:
    change, patch, hunk = Change("", False, ""), Patch(), None
    for line in lines:
        mark = line[:1]
        if hunk and mark in b"-+":
            (hunk.removed if mark == b"-" else hunk.added).append(line[1:])
        elif header := _HUNK_HEADER.match(line):
            # An insertion names the line before it; any other hunk, its own first line.
            hunk = Hunk(int(header[1]) - (not header[2]))
            patch.hunks.append(hunk)
        elif line.startswith(b"diff --git "):
            patch, hunk = Patch(), None
            change.patches.append(patch)
        elif mark == b"\0":
            if change.commit:
                yield change
            ids, _, subject = line[1:].decode(errors="replace").partition("\0")
            commit, *parents = ids.split()
            change, hunk = Change(commit, len(parents) > 1, subject.strip()), None
        else:
            _read_patch_header(patch, line)
    if change.commit:
        yield change


def _read_patch_header(patch: Patch, line: bytes) -> None:
    if line.startswith(b"index "):
        patch.old_blob, patch.new_blob = line.split()[1].decode().split("..")
    elif line.startswith(b"rename from "):
        patch.old_path = unquoted_path(line.removeprefix(b"rename from "))
    elif line.startswith(b"rename to "):
        patch.new_path = unquoted_path(line.removeprefix(b"rename to "))
    elif line.startswith(b"--- ") and line != b"--- /dev/null\n":
        patch.old_path = unquoted_path(line[4:]).removeprefix("a/")
    elif line.startswith(b"+++ ") and line != b"+++ /dev/null\n":
        patch.new_path = unquoted_path(line[4:]).removeprefix("b/")


class _Run(NamedTuple):
    """Untouched lines `start` to `end` of one version, which begin at `base_start` in the base."""

    start: int
    end: int
    base_start: int


class Version(NamedTuple):
    base_path: str
    runs: tuple[_Run, ...]

    def base_lines(self, hunk: Hunk) -> Iterator[tuple[int, bytes]]:
        """The hunk's removed lines that the base has, with their numbers there, from 1."""
        for run in self.runs:
            end = min(run.end, hunk.start + len(hunk.removed))
            for index in range(max(run.start, hunk.start), end):
                yield run.base_start + index - run.start + 1, hunk.removed[index - hunk.start]


class Lineage:
    """Follows each line of the base through later commits, until one of them changes it.

    Versions are known by blob, so lines are followed along every branch, in any order.
    """

    def __init__(self, base_blobs: Mapping[str, str]) -> None:
        whole = (_Run(0, sys.maxsize, 0),)
        self._runs: dict[tuple[str, str], tuple[_Run, ...]] = dict.fromkeys(
            base_blobs.items(), whole
        )
        self._base_paths: dict[str, str] = {}  # of renamed files

    def follow(self, patch: Patch) -> Version | None:
        """Learn the patch's new version. Return its old one, if that descends from the base."""
        base_path = self._base_paths.get(patch.old_path, patch.old_path)
        if patch.old_path and patch.new_path:
            self._base_paths[patch.new_path] = base_path
        runs = self._runs.get((base_path, patch.old_blob))
        if runs is None:
            return None
        if patch.hunks and (base_path, patch.new_blob) not in self._runs:
            self._runs[base_path, patch.new_blob] = tuple(_surviving(runs, patch.hunks))
        return Version(base_path, runs)


def _surviving(runs: tuple[_Run, ...], hunks: list[Hunk]) -> Iterator[_Run]:
    shift, upcoming = 0, 0
    for run in runs:
        start = run.start
        while start < run.end:
            hunk = hunks[upcoming] if upcoming < len(hunks) else None
            end = min(run.end, hunk.start) if hunk else run.end
            if start < end:
                yield _Run(start + shift, end + shift, run.base_start + start - run.start)
            if hunk is None or hunk.start + len(hunk.removed) > run.end:
                break  # the hunk lies in a later run, or reaches into one
            start = max(start, hunk.start + len(hunk.removed))
            shift += len(hunk.added) - len(hunk.removed)
            upcoming += 1
