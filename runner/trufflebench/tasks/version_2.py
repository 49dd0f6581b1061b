"""The version-2 manifest: tasks, and the byte spans that answer them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt

from trufflebench.record.task_set import TaskSet
from trufflebench.sources.corpora import CorpusConfig
from trufflebench.support.documents import repeated, salvage, suggest
from trufflebench.support.errors import Problems
from trufflebench.support.fields import CorpusPath, Name, OpenTable, Sha256, Text
from trufflebench.tasks.task import (
    FrozenFile,
    Label,
    LabelledCorpus,
    LabelledSnapshot,
    Limits,
    Manifest,
    Task,
)
from trufflebench.tasks.version_1 import WrittenSpan

# The keys with which each of upstream's files begins.
VERSIONS = {"schema_version": 2, "workflow_version": "gpu-navigation-v1"}


class _Corpus(OpenTable):
    root: Text
    parent_revision: Text
    language: Text


class _Arm(OpenTable):
    id: Text


class _SnapshotFile(OpenTable):
    path: CorpusPath
    sha256: Sha256


class _NamedSnapshot(OpenTable):
    corpus: Name
    revision: Text
    source: CorpusConfig | None = None  # by default, its corpus's entry in corpus_sources
    subfolder: CorpusPath | None = None


class _Snapshot(OpenTable):
    name: Name | None = None
    parent_revision: Text
    files: list[_SnapshotFile] = Field(min_length=1)


class _Label(WrittenSpan):
    sha256: Sha256
    grade: PositiveInt = 1
    provenance: Text


class _Task(OpenTable):
    id: Text
    corpus: Text
    language: Text
    intent: Text
    category: Text | None = None
    task_set: Text | None = None
    query: Text
    query_is_prose: bool | None = None
    prompt: Text
    labels: list[_Label] = Field(min_length=1)
    snapshot: _Snapshot


class _Manifest(OpenTable):
    schema_version: Literal[2]
    workflow_version: Literal["gpu-navigation-v1"]
    label: str | None = None
    split: Text
    held_out_claim: bool
    limits: Limits
    solver_arms: list[Text]
    arms: list[_Arm]
    corpora: dict[Name, _Corpus] = Field(min_length=1)
    corpus_sources: dict[Name, CorpusConfig] = {}
    snapshots: dict[Name, _NamedSnapshot] = {}
    sets: list[TaskSet] = []
    tasks: list[_Task] = Field(min_length=1)


# These replace faulty top-level keys, so that the tasks can still be checked.
_STAND_INS = {
    **VERSIONS,
    "split": "unknown",
    "held_out_claim": False,
    "limits": dict.fromkeys(Limits.model_fields, 1),
    "solver_arms": [],
    "arms": [],
}


def read_version_2(path: Path, data: Any, problems: Problems) -> Manifest | None:
    written = salvage(_Manifest, data, path, problems, _STAND_INS)
    if written is None:
        return None
    for name in repeated(arm.id for arm in written.arms):
        problems.add(path, "arms", f"the id {name!r} is used twice. Rename one.")
    snapshots = _snapshots(written)
    for task in written.tasks:
        faults = (*_corpus_faults(task, written, data), *_snapshot_faults(task, snapshots, data))
        for field, message in (*faults, *_set_faults(task, written), *_label_faults(task)):
            problems.add(path, f"tasks[{task.id!r}].{field}", message)
    return Manifest(
        version=2,
        tasks=[_as_task(task) for task in written.tasks],
        label=written.label,
        split=written.split,
        held_out_claim=written.held_out_claim,
        corpora={
            name: LabelledCorpus(it.root, it.parent_revision)
            for name, it in written.corpora.items()
        },
        stated_limits=written.limits,
        arms=[arm.id for arm in written.arms],
        solver_arms=written.solver_arms,
        snapshots=snapshots,
        sets=written.sets,
    )


def _snapshots(manifest: _Manifest) -> dict[str, LabelledSnapshot]:
    """A corpus has a snapshot of its own name, unless all its tasks name others."""
    sources = manifest.corpus_sources
    named = {
        name: LabelledSnapshot(
            it.corpus, it.revision, it.source or sources.get(it.corpus), it.subfolder
        )
        for name, it in manifest.snapshots.items()
    }
    replaced = {it.corpus for it in named.values()}
    replaced -= {task.snapshot.name or task.corpus for task in manifest.tasks}
    return {
        name: LabelledSnapshot(name, it.parent_revision, sources.get(name))
        for name, it in manifest.corpora.items()
        if name not in replaced
    } | named


def written_label(label: Label) -> dict[str, Any]:
    return {
        "path": label.path,
        **label.bounds,
        "sha256": label.sha256,
        "provenance": label.provenance,
    }


def _as_task(task: _Task) -> Task:
    labels = [
        Label(task.corpus, it.path, it.sha256, it.span, it.grade, it.provenance)
        for it in task.labels
    ]
    return Task(
        **task.model_dump(exclude={"corpus", "labels", "snapshot"}),
        labels=labels,
        snapshot=task.snapshot.name or task.corpus,
        revision=task.snapshot.parent_revision,
        listed_files=[FrozenFile(task.corpus, it.path, it.sha256) for it in task.snapshot.files],
    )


def _corpus_faults(task: _Task, manifest: _Manifest, data: Any) -> Iterator[tuple[str, str]]:
    corpus = manifest.corpora.get(task.corpus)
    if corpus is None:
        if task.corpus not in data["corpora"]:  # otherwise its own fault is already noted
            yield (
                "corpus",
                f"{task.corpus!r} is not in corpora. {suggest(task.corpus, data['corpora'])}",
            )
        return
    if task.language != corpus.language and not task.snapshot.name:
        yield "language", _disagrees(task.language, "corpus", corpus.language)


def _snapshot_faults(
    task: _Task, snapshots: Mapping[str, LabelledSnapshot], data: Any
) -> Iterator[tuple[str, str]]:
    name, revision = task.snapshot.name, task.snapshot.parent_revision
    snapshot, owner = snapshots.get(name or task.corpus), "snapshot" if name else "corpus"
    if snapshot is None:
        written = data.get("snapshots")
        if name and not (isinstance(written, dict) and name in written):  # else already noted
            yield "snapshot.name", f"{name!r} is not in snapshots. {suggest(name, snapshots)}"
    elif task.corpus != snapshot.corpus:
        yield "corpus", _disagrees(task.corpus, "snapshot", snapshot.corpus)
    elif revision != snapshot.revision:
        yield "snapshot.parent_revision", _disagrees(revision, owner, snapshot.revision)


def _disagrees(own: str, owner: str, expected: str | None) -> str:
    return f"is {own!r}, but its {owner} has {expected!r}. Make them agree."


def _set_faults(task: _Task, manifest: _Manifest) -> Iterator[tuple[str, str]]:
    names = [it.name for it in manifest.sets]
    if task.task_set and task.task_set not in names:
        yield "task_set", f"{task.task_set!r} is not in sets. {suggest(task.task_set, names)}"


def _label_faults(task: _Task) -> Iterator[tuple[str, str]]:
    for path in repeated(file.path for file in task.snapshot.files):
        yield "snapshot.files", f"{path!r} is listed twice. Remove one."
    hashes = {file.path: file.sha256 for file in task.snapshot.files}
    for index, label in enumerate(task.labels):
        if label.path not in hashes:
            yield f"labels[{index}].path", f"{label.path!r} is not in snapshot.files. Add it there."
        elif label.sha256 != hashes[label.path]:
            yield f"labels[{index}].sha256", "differs from that in snapshot.files. Make them agree."
