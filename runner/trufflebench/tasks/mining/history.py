"""The commits after a base, with their patches, from one git process."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from trufflebench.sources.git import git_lines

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
    return {_path(name): about.split()[2].decode() for about, name in entries}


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
        patch.old_path = _path(line.removeprefix(b"rename from "))
    elif line.startswith(b"rename to "):
        patch.new_path = _path(line.removeprefix(b"rename to "))
    elif line.startswith(b"--- ") and line != b"--- /dev/null\n":
        patch.old_path = _path(line[4:]).removeprefix("a/")
    elif line.startswith(b"+++ ") and line != b"+++ /dev/null\n":
        patch.new_path = _path(line[4:]).removeprefix("b/")


def _path(written: bytes) -> str:
    """Git ends a name that has a space with a tab, and quotes odd names as C does."""
    name = written.rstrip(b"\t\n")
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return os.fsdecode(name)
