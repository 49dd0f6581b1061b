"""Checking that a task's labelled files are still the ones that were labelled."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from trufflebench.formats.any_manifest import AnyTask, member_of
from trufflebench.formats.manifest import FrozenFile
from trufflebench.formats.navigation_manifest import SINGLE_ROOT, NavigationTask


class _StaleFileError(Exception):
    """A labelled file is not as the manifest froze it."""


class LabelledFiles:
    """The frozen bytes of the tasks' files, and the tasks whose files are no longer those."""

    def __init__(self, tasks: Iterable[AnyTask], roots: Mapping[str, Path]) -> None:
        self._roots = roots
        self._faults: dict[FrozenFile, str | None] = {}
        self.by_sha256: dict[str, bytes] = {}
        self.stale: dict[str, str] = {}
        for task in tasks:
            if faults := list(dict.fromkeys(self._check(task))):
                self.stale[task.id] = "; ".join(faults)

    def _check(self, task: AnyTask) -> Iterator[str]:
        for file in task.frozen_files:
            if file not in self._faults:
                self._faults[file] = self._read(file)
            if fault := self._faults[file]:
                yield f"{file.member}/{file.path} {fault}"
        for label in task.labels:
            content = self.by_sha256.get(label.sha256)
            if content is not None and (label.end or 0) > len(content):
                file_name = f"{member_of(task, label)}/{label.path}"
                yield f"{file_name} has {len(content)} bytes; a label ends at {label.end}"
        if isinstance(task, NavigationTask) and task.tree is not None:
            added = _files_under(self._roots[SINGLE_ROOT]) - task.tree.keys()
            yield from (
                f"{SINGLE_ROOT}/{path} is not in the snapshot" for path in sorted(added)[:3]
            )

    def _read(self, file: FrozenFile) -> str | None:
        try:
            content = _read_inside(self._roots[file.member], file.path)
        except _StaleFileError as error:
            return str(error)
        if hashlib.sha256(content).hexdigest() == file.sha256:
            self.by_sha256.setdefault(file.sha256, content)
            return None
        if hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest() == file.sha256:
            return "has CRLF line ends (check it out with core.autocrlf=false)"
        return "has changed since it was labelled"


def snapshot_error(task: AnyTask, roots: Mapping[str, Path]) -> str | None:
    return LabelledFiles([task], roots).stale.get(task.id)


def unstated_hashes(tasks: Iterable[AnyTask], roots: Mapping[str, Path]) -> dict[str, str]:
    """By MEMBER/PATH, the present hash of each readable file that is labelled without one."""
    hashes = {}
    for file in {file for task in tasks for file in task.frozen_files if not file.sha256}:
        with suppress(_StaleFileError):
            content = _read_inside(roots[file.member], file.path)
            hashes[f"{file.member}/{file.path}"] = hashlib.sha256(content).hexdigest()
    return dict(sorted(hashes.items()))


def _read_inside(root: Path, relative: str) -> bytes:
    path = Path(os.path.realpath(root / relative))
    if not path.is_relative_to(root):
        raise _StaleFileError("is a link that leaves the corpus")
    if not os.path.isfile(path):
        raise _StaleFileError("is missing")
    try:
        return path.read_bytes()
    except OSError as error:
        raise _StaleFileError(f"cannot be read ({error.strerror})") from error


def _files_under(root: Path) -> set[str]:
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}
