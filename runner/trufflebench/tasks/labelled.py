"""Checking that a task's labelled files are still the ones that were labelled."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from trufflebench.sources.git import LFS_POINTER, is_lfs_pointer
from trufflebench.support.fields import as_on_disk
from trufflebench.tasks.task import FrozenFile, Task
from trufflebench.tasks.version_1 import SINGLE_ROOT

_MOST_NAMED_FILES = 10


class _StaleFileError(Exception):
    """A labelled file is not as the manifest froze it."""


class LabelledFiles:
    """The frozen bytes of the tasks' files, and the tasks whose files are no longer those.

    `roots` are by snapshot, or by corpus where that has only one.
    """

    def __init__(self, tasks: Iterable[Task], roots: Mapping[str, Path]) -> None:
        self._roots = roots
        # Not `cache(self._read)`, whose cycle would keep each task's files until a collection.
        self._faults: dict[tuple[Path, FrozenFile], str | None] = {}
        self.by_sha256: dict[str, bytes] = {}
        self.stale: dict[str, str] = {}
        for task in tasks:
            if faults := list(dict.fromkeys(self._check(task))):
                if (more := len(faults) - _MOST_NAMED_FILES) > 0:
                    faults[_MOST_NAMED_FILES:] = [f"and {more:,} more"]
                self.stale[task.id] = "; ".join(faults)

    @cached_property
    def _single_root_files(self) -> set[str]:
        root = self._roots[SINGLE_ROOT]
        return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}

    def _check(self, task: Task) -> Iterator[str]:
        own = self._roots.get(task.snapshot) if task.snapshot != task.corpus else None
        for file in task.frozen_files:
            if (key := (own or self._roots[file.corpus], file)) not in self._faults:
                self._faults[key] = self._read(*key)
            if fault := self._faults[key]:
                yield f"{file.name} {fault}"
        for label in task.labels:
            content = self.by_sha256.get(label.sha256)
            if content is not None and label.span and label.span[1] > len(content):
                yield f"{label.file.name} has {len(content)} bytes; a label ends at {label.span[1]}"
        if not task.allows_new_files:
            added = self._single_root_files - {file.path for file in task.listed_files}
            yield from (
                f"{SINGLE_ROOT}/{path} is not in the snapshot" for path in sorted(added)[:3]
            )

    def _read(self, root: Path, file: FrozenFile) -> str | None:
        try:
            content = _read_inside(root, file.path)
        except _StaleFileError as error:
            return str(error)
        if is_lfs_pointer(content):
            return LFS_POINTER
        if hashlib.sha256(content).hexdigest() == file.sha256:
            self.by_sha256.setdefault(file.sha256, content)
            return None
        return _how_it_changed(content, file.sha256)


def snapshot_error(task: Task, roots: Mapping[str, Path]) -> str | None:
    return LabelledFiles([task], roots).stale.get(task.id)


def spellings_on_disk(
    tasks: Iterable[Task], roots: Mapping[str, Path]
) -> dict[str, dict[str, str]]:
    """`roots` are by snapshot."""
    spellings: dict[str, dict[str, str]] = {}
    for task in tasks:
        snapshots = dict(zip(task.corpora, task.snapshots, strict=True))
        for file in task.frozen_files:
            root = roots[snapshots.get(file.corpus, file.corpus)]
            if (found := as_on_disk(root / file.path)) != root / file.path and found.is_file():
                spellings.setdefault(task.id, {})[file.name] = str(found.relative_to(root))
    return spellings


def unstated_hashes(tasks: Iterable[Task], roots: Mapping[str, Path]) -> dict[str, str]:
    """By CORPUS/PATH, the present hash of each readable file that is labelled without one."""
    hashes = {}
    for file in {file for task in tasks for file in task.frozen_files if not file.sha256}:
        with suppress(_StaleFileError):
            content = _read_inside(roots[file.corpus], file.path)
            hashes[file.name] = hashlib.sha256(content).hexdigest()
    return dict(sorted(hashes.items()))


def _how_it_changed(content: bytes, sha256: str) -> str:
    with_lf = content.replace(b"\r\n", b"\n")
    advice = "check it out with core.autocrlf=false"
    if hashlib.sha256(with_lf).hexdigest() == sha256:
        mixed = content.count(b"\r\n") < content.count(b"\n")
        return f"has {'mixed LF and ' if mixed else ''}CRLF line ends ({advice})"
    if hashlib.sha256(with_lf.replace(b"\n", b"\r\n")).hexdigest() == sha256:
        return "was labelled with CRLF line ends throughout, and no longer has them"
    changed = "has changed since it was labelled"
    # A file that was labelled with mixed line ends cannot be restored to compare it.
    return changed if with_lf == content else f"{changed}, perhaps only in its CRLF line ends"


def _read_inside(root: Path, relative: str) -> bytes:
    path = Path(os.path.realpath(root / relative))
    if not path.is_relative_to(os.path.realpath(root)):
        raise _StaleFileError("is a link that leaves the corpus")
    if not os.path.isfile(path):
        if os.path.isfile(as_on_disk(root / relative)):
            raise _StaleFileError(
                "has its accents in another Unicode form on disk, NFD against NFC "
                "(rename it to the label's form, as `convmv` does)"
            )
        raise _StaleFileError("is missing")
    try:
        return path.read_bytes()
    except OSError as error:
        raise _StaleFileError(f"cannot be read ({error.strerror})") from error
