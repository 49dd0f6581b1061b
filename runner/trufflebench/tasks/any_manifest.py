"""A manifest of either version, for the code that serves both."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from trufflebench.support.documents import parse_json
from trufflebench.support.errors import Problems
from trufflebench.tasks.manifest import Label, Manifest, Task, read_manifest
from trufflebench.tasks.navigation_manifest import (
    NavigationLabel,
    NavigationManifest,
    NavigationTask,
    read_navigation_manifest,
)

AnyManifest = Manifest | NavigationManifest
AnyTask = Task | NavigationTask
AnyLabel = Label | NavigationLabel


def load_any_manifest(path: Path, content: bytes, problems: Problems) -> AnyManifest | None:
    """The valid part of a manifest. It is the whole only if `problems` gained nothing."""
    data = parse_json(path, content)
    if isinstance(data, dict) and data.get("schema_version") == 1:
        return read_navigation_manifest(path, data, problems)
    return read_manifest(path, data, problems)


def pinned(manifest: AnyManifest, hashes: Mapping[str, str]) -> AnyManifest:
    """With the hashes, by MEMBER/PATH, of the labels that state none."""
    if isinstance(manifest, Manifest):
        return manifest
    return replace(manifest, tasks=[task.pinned(hashes) for task in manifest.tasks])


def member_of(task: AnyTask, label: AnyLabel) -> str:
    """A version-2 task names one corpus, and a version-1 label its own."""
    return label.member if isinstance(label, NavigationLabel) else task.members[0]


def task_field(task: AnyTask) -> str:
    return f"tasks[{task.id!r}]"
