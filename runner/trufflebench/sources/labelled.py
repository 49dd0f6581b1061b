"""Checking that a task's labelled files are still the ones that were labelled."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from trufflebench.formats.manifest import SnapshotFile, Task


class _StaleFileError(Exception):
    """A labelled file is not as the manifest froze it."""


class LabelledFiles:
    """The frozen bytes of the tasks' files, and the tasks whose files are no longer those."""

    def __init__(self, tasks: Iterable[Task], roots: Mapping[str, Path]) -> None:
        self.by_sha256: dict[str, bytes] = {}
        self.stale: dict[str, str] = {}
        for task in tasks:
            if faults := list(self._read(task, roots[task.corpus])):
                self.stale[task.id] = "; ".join(faults)

    def _read(self, task: Task, root: Path) -> Iterator[str]:
        for file in task.snapshot.files:
            try:
                content = _read_frozen(file, root)
            except _StaleFileError as error:
                yield f"{task.corpus}/{file.path} {error}"
                continue
            self.by_sha256.setdefault(file.sha256, content)
            end = max((label.end for label in task.labels if label.path == file.path), default=0)
            if end > len(content):
                yield f"{task.corpus}/{file.path} has {len(content)} bytes; a label ends at {end}"


def snapshot_error(task: Task, root: Path) -> str | None:
    return LabelledFiles([task], {task.corpus: root}).stale.get(task.id)


def _read_frozen(file: SnapshotFile, root: Path) -> bytes:
    path = Path(os.path.realpath(root / file.path))
    if not path.is_relative_to(root):
        raise _StaleFileError("is a link that leaves the corpus")
    if not os.path.isfile(path):
        raise _StaleFileError("is missing")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise _StaleFileError(f"cannot be read ({error.strerror})") from error
    if hashlib.sha256(content).hexdigest() == file.sha256:
        return content
    if hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest() == file.sha256:
        raise _StaleFileError("has CRLF line ends (check it out with core.autocrlf=false)")
    raise _StaleFileError("has changed since it was labelled")
