"""Following each line of the base through later commits, until one of them changes it."""

import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from trufflebench.tasks.mining.history import Hunk, Patch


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
    """Versions are known by blob, so lines are followed along every branch, in any order."""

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
