"""Checking that a task's labelled files are still the ones that were labelled."""

import hashlib
import os
from pathlib import Path

from trufflebench.formats.manifest import SnapshotFile, Task


class StaleSnapshotError(Exception):
    """A labelled file is not as the manifest froze it."""


def read_labelled_files(task: Task, root: Path) -> dict[str, bytes]:
    """The frozen bytes of each of the task's files, by path."""
    contents: dict[str, bytes] = {}
    faults: list[str] = []
    for file in task.snapshot.files:
        try:
            contents[file.path] = _read_frozen(file, root)
        except StaleSnapshotError as error:
            faults.append(f"{task.corpus}/{file.path} {error}")
    faults += (
        f"a label ends at byte {label.end} of {task.corpus}/{label.path}, which has {size}"
        for label in task.labels
        if label.path in contents and label.end > (size := len(contents[label.path]))
    )
    if faults:
        raise StaleSnapshotError("; ".join(faults))
    return contents


def snapshot_error(task: Task, root: Path) -> str | None:
    try:
        read_labelled_files(task, root)
    except StaleSnapshotError as error:
        return str(error)
    return None


def _read_frozen(file: SnapshotFile, root: Path) -> bytes:
    path = Path(os.path.realpath(root / file.path))
    if not path.is_relative_to(root):
        raise StaleSnapshotError("is a link that leaves the corpus")
    if not os.path.isfile(path):
        raise StaleSnapshotError("is missing")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise StaleSnapshotError(f"cannot be read ({error.strerror})") from error
    if hashlib.sha256(content).hexdigest() == file.sha256:
        return content
    if hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest() == file.sha256:
        raise StaleSnapshotError("has CRLF line ends (check it out with core.autocrlf=false)")
    raise StaleSnapshotError("has changed since it was labelled")
