"""Version-1 manifests, of a workspace or of a single root."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from trufflebench.sources.corpora import CorpusConfig
from trufflebench.support.documents import repeated, salvage
from trufflebench.support.errors import Problems
from trufflebench.support.fields import CorpusPath, Name, OpenTable, Sha256, Text
from trufflebench.tasks.task import (
    FrozenFile,
    Label,
    LabelledCorpus,
    LabelledSnapshot,
    Manifest,
    Span,
    Task,
)

SINGLE_ROOT = "root"  # the corpus that a single root's labels are given to


class WrittenSpan(OpenTable):
    path: CorpusPath
    start: NonNegativeInt | None = None
    end: PositiveInt | None = None

    @model_validator(mode="after")
    def _is_whole_or_a_span(self) -> Self:
        if (self.start is None) != (self.end is None):
            raise ValueError("has only one of start and end. Give both, or neither.")
        if (span := self.span) and span[0] >= span[1]:
            raise ValueError(f"the span {span[0]}..{span[1]} is empty. Put end after start.")
        return self

    @property
    def span(self) -> Span | None:
        return None if self.start is None or self.end is None else (self.start, self.end)


class _Expected(WrittenSpan):
    member: Name
    sha256: Sha256 | None = None


class _SpanLabel(WrittenSpan):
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
    relevant: list[_SpanLabel] = Field(min_length=1)


class _Tree(OpenTable):
    kind: Literal["sha256-files"]
    files: dict[CorpusPath, Sha256]


class _Manifest(OpenTable):
    schema_version: Literal[1]
    label: str | None = None
    split: Text = "development"
    held_out_claim: bool = False


class _WorkspaceManifest(_Manifest):
    corpus_sources: dict[Name, CorpusConfig] = {}
    corpus_revisions: dict[Name, Text] = {}
    tasks: list[_WorkspaceTask] = Field(min_length=1)


class _RootManifest(_Manifest):
    root: Text
    snapshot: _Tree
    tasks: list[_RootTask] = Field(min_length=1)


def read_version_1(path: Path, data: Any, problems: Problems) -> Manifest | None:
    written: _WorkspaceManifest | _RootManifest | None
    if _is_of_one_root(data):
        if (written := salvage(_RootManifest, data, path, problems)) is None:
            return None
        tree = written.snapshot.files
        files = [FrozenFile(SINGLE_ROOT, *file) for file in tree.items()]
        tasks = [_root_task(task, tree, files) for task in written.tasks]
        corpora = {SINGLE_ROOT: LabelledCorpus(written.root)}
        snapshots = {SINGLE_ROOT: LabelledSnapshot(SINGLE_ROOT)}
    else:
        if (written := salvage(_WorkspaceManifest, data, path, problems)) is None:
            return None
        tasks, corpora = [_workspace_task(task) for task in written.tasks], {}
        sources, revisions = written.corpus_sources, written.corpus_revisions
        snapshots = {
            name: LabelledSnapshot(name, revisions.get(name), sources.get(name))
            for name in (*sources, *(it for task in tasks for it in task.corpora))
        }
    for task in tasks:
        for fault in _label_faults(task):
            problems.add(path, task.field, fault)
    return Manifest(
        1, tasks, written.label, written.split, written.held_out_claim, corpora, snapshots=snapshots
    )


def _is_of_one_root(data: Any) -> bool:
    """Other keys are free, so a workspace's manifest may have a `root` or `snapshot` of its own."""
    if not (isinstance(data, dict) and data.keys() & {"root", "snapshot"}):
        return False
    tasks = data["tasks"] if isinstance(data.get("tasks"), list) else []
    keys = {key for task in tasks if isinstance(task, dict) for key in task}
    return "relevant" in keys or "expected" not in keys


def _workspace_task(task: _WorkspaceTask) -> Task:
    labels = [Label(it.member, it.path, it.sha256 or "", it.span) for it in task.expected]
    return Task(**task.model_dump(exclude={"expected"}), labels=labels)


def _root_task(task: _RootTask, tree: Mapping[str, str], files: list[FrozenFile]) -> Task:
    labels = [Label(SINGLE_ROOT, it.path, tree.get(it.path, ""), it.span) for it in task.relevant]
    written = task.model_dump(exclude={"relevant"})
    return Task(**written, labels=labels, listed_files=files, allows_new_files=False)


def _label_faults(task: Task) -> list[str]:
    if not task.allows_new_files:
        unlisted = (label.path for label in task.labels if not label.sha256)
        return [f"{path!r} is not in snapshot.files. Add it there." for path in unlisted]
    spelt = (
        it.file.name + (" at {}..{}".format(*it.span) if it.span else "") for it in task.labels
    )
    return [f"{label} is labelled twice. Remove one." for label in repeated(spelt)]
