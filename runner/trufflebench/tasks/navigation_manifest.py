"""Version-1 manifests, of a workspace or of a single root, read into one shape."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from trufflebench.subjects.trufflepig.queries import as_sent
from trufflebench.support.documents import repeated, salvage
from trufflebench.support.errors import Problems
from trufflebench.support.fields import CorpusPath, Name, OpenTable, Sha256, Text
from trufflebench.tasks.manifest import FrozenFile, check_span

SINGLE_ROOT = "root"  # the member that a single root's labels are given to


@dataclass(frozen=True)
class NavigationLabel:
    member: str
    path: str
    sha256: str  # blank until it is pinned, if the manifest gives none
    start: int | None  # None for a label of the whole file
    end: int | None

    @property
    def file(self) -> str:
        return f"{self.member}/{self.path}"


@dataclass(frozen=True)
class NavigationTask:
    id: str
    query: str
    labels: list[NavigationLabel]
    followup_queries: list[str] = field(default_factory=list)
    requires_ctx: bool = False
    tree: Mapping[str, str] | None = None  # a single root's every file, and its SHA-256
    query_is_prose: bool | None = None

    @property
    def sent_queries(self) -> list[str]:
        """The first query, then the follow-ups."""
        return [as_sent(it, self.query_is_prose) for it in (self.query, *self.followup_queries)]

    @property
    def members(self) -> list[str]:
        return list(dict.fromkeys(label.member for label in self.labels))

    @property
    def frozen_files(self) -> list[FrozenFile]:
        if self.tree is not None:
            return [FrozenFile(SINGLE_ROOT, path, sha256) for path, sha256 in self.tree.items()]
        return list(dict.fromkeys(FrozenFile(it.member, it.path, it.sha256) for it in self.labels))

    def pinned(self, hashes: Mapping[str, str]) -> Self:
        """With the hashes, by MEMBER/PATH, of the labels that have none."""
        labels = [replace(it, sha256=it.sha256 or hashes.get(it.file, "")) for it in self.labels]
        return replace(self, labels=labels)


@dataclass(frozen=True)
class NavigationManifest:
    tasks: list[NavigationTask]
    root: str | None  # None for a workspace
    label: str | None
    split: str
    held_out_claim: bool


class _Span(OpenTable):
    path: CorpusPath
    start: NonNegativeInt | None = None
    end: PositiveInt | None = None

    @model_validator(mode="after")
    def _is_whole_or_a_span(self) -> Self:
        if self.start is not None and self.end is not None:
            check_span(self.start, self.end)
        elif (self.start, self.end) != (None, None):
            raise ValueError("has only one of start and end. Give both, or neither.")
        return self


class _Expected(_Span):
    member: Name
    sha256: Sha256 | None = None


class _Relevant(_Span):
    start: NonNegativeInt
    end: PositiveInt


class _Task(OpenTable):
    id: Text
    query: Text
    query_is_prose: bool | None = None
    requires_ctx: bool = False


class _WorkspaceTask(_Task):
    followup_queries: list[Text] = Field(default=[], max_length=2)
    expected: list[_Expected] = Field(min_length=1)


class _RootTask(_Task):
    relevant: list[_Relevant] = Field(min_length=1)


class _Tree(OpenTable):
    kind: Literal["sha256-files"]
    files: dict[CorpusPath, Sha256]


class _Manifest(OpenTable):
    schema_version: Literal[1]
    label: str | None = None
    split: Text = "development"
    held_out_claim: bool = False


class _WorkspaceManifest(_Manifest):
    tasks: list[_WorkspaceTask] = Field(min_length=1)


class _RootManifest(_Manifest):
    root: Text
    snapshot: _Tree
    tasks: list[_RootTask] = Field(min_length=1)


def read_navigation_manifest(
    path: Path, data: Any, problems: Problems
) -> NavigationManifest | None:
    """The valid part of parsed JSON. It is the whole only if `problems` gained nothing."""
    written: _WorkspaceManifest | _RootManifest | None
    if _is_of_one_root(data):
        if (written := salvage(_RootManifest, data, path, problems)) is None:
            return None
        tasks = [_root_task(task, written.snapshot.files) for task in written.tasks]
    else:
        if (written := salvage(_WorkspaceManifest, data, path, problems)) is None:
            return None
        tasks = [_workspace_task(task) for task in written.tasks]
    for name in repeated(task.id for task in tasks):
        problems.add(path, "tasks", f"the id {name!r} is used twice. Rename one.")
    for task in tasks:
        for fault in _label_faults(task):
            problems.add(path, f"tasks[{task.id!r}]", fault)
    root = written.root if isinstance(written, _RootManifest) else None
    return NavigationManifest(tasks, root, written.label, written.split, written.held_out_claim)


def _is_of_one_root(data: Any) -> bool:
    """Other keys are free, so a workspace's manifest may have a `root` or `snapshot` of its own."""
    if not (isinstance(data, dict) and data.keys() & {"root", "snapshot"}):
        return False
    tasks = data["tasks"] if isinstance(data.get("tasks"), list) else []
    keys = {key for task in tasks if isinstance(task, dict) for key in task}
    return "relevant" in keys or "expected" not in keys


def _workspace_task(task: _WorkspaceTask) -> NavigationTask:
    labels = [
        NavigationLabel(it.member, it.path, it.sha256 or "", it.start, it.end)
        for it in task.expected
    ]
    steps = (task.followup_queries, task.requires_ctx)
    return NavigationTask(task.id, task.query, labels, *steps, None, task.query_is_prose)


def _root_task(task: _RootTask, tree: Mapping[str, str]) -> NavigationTask:
    labels = [
        NavigationLabel(SINGLE_ROOT, it.path, tree.get(it.path, ""), it.start, it.end)
        for it in task.relevant
    ]
    return NavigationTask(
        task.id, task.query, labels, [], task.requires_ctx, tree, task.query_is_prose
    )


def _label_faults(task: NavigationTask) -> list[str]:
    if task.tree is not None:
        unlisted = (label.path for label in task.labels if label.path not in task.tree)
        return [f"{path!r} is not in snapshot.files. Add it there." for path in unlisted]
    spelt = (it.file + (f" at {it.start}..{it.end}" if it.end else "") for it in task.labels)
    return [f"{label} is labelled twice. Remove one." for label in repeated(spelt)]
