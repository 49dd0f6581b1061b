"""The version-2 manifest: tasks, and the byte spans that answer them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from trufflebench.subjects.trufflepig.queries import as_sent
from trufflebench.support.documents import parse_json, repeated, salvage, suggest
from trufflebench.support.errors import Problems
from trufflebench.support.fields import CorpusPath, Name, OpenTable, Sha256, Table, Text


class FrozenFile(NamedTuple):
    member: str
    path: str
    sha256: str


def check_span(start: int, end: int) -> None:
    if start >= end:
        raise ValueError(f"the span {start}..{end} is empty. Put end after start.")


class Limits(Table):
    maximum_tool_calls: PositiveInt
    maximum_emitted_tokens: PositiveInt
    maximum_output_tokens_per_call: PositiveInt
    task_timeout_seconds: float = Field(gt=0)


class ManifestCorpus(OpenTable):
    root: Text
    parent_revision: Text
    language: Text


class ManifestArm(OpenTable):
    id: Text


class SnapshotFile(OpenTable):
    path: CorpusPath
    sha256: Sha256


class Snapshot(OpenTable):
    parent_revision: Text
    files: list[SnapshotFile] = Field(min_length=1)


class Label(OpenTable):
    path: CorpusPath
    start: NonNegativeInt
    end: PositiveInt
    sha256: Sha256
    provenance: Text

    @model_validator(mode="after")
    def _span_is_not_empty(self) -> Self:
        check_span(self.start, self.end)
        return self


class Task(OpenTable):
    id: Text
    corpus: Text
    language: Text
    intent: Text
    query: Text
    query_is_prose: bool | None = None  # None leaves it to be checked before a run
    prompt: Text
    labels: list[Label] = Field(min_length=1)
    snapshot: Snapshot

    @property
    def sent_queries(self) -> list[str]:
        return [as_sent(self.query, self.query_is_prose)]

    @property
    def members(self) -> list[str]:
        return [self.corpus]

    @property
    def frozen_files(self) -> list[FrozenFile]:
        return [FrozenFile(self.corpus, file.path, file.sha256) for file in self.snapshot.files]


class Manifest(OpenTable):
    schema_version: Literal[2]
    workflow_version: Literal["gpu-navigation-v1"]
    label: str | None = None
    split: Text
    held_out_claim: bool
    limits: Limits
    solver_arms: list[Text]
    arms: list[ManifestArm]
    corpora: dict[Name, ManifestCorpus] = Field(min_length=1)
    tasks: list[Task] = Field(min_length=1)


# The tasks can be checked whatever is wrong with these.
_STAND_INS = {
    "schema_version": 2,
    "workflow_version": "gpu-navigation-v1",
    "split": "unknown",
    "held_out_claim": False,
    "limits": dict.fromkeys(Limits.model_fields, 1),
    "solver_arms": [],
    "arms": [],
}


def load_manifest(path: Path, content: bytes, problems: Problems) -> Manifest | None:
    """The valid part of a manifest. It is the whole only if `problems` gained nothing."""
    data = parse_json(path, content)
    if isinstance(data, dict) and data.get("schema_version") == 1:
        problems.add(path, "schema_version", "is 1, but this needs a version-2 manifest.")
        return None
    return read_manifest(path, data, problems)


def read_manifest(path: Path, data: Any, problems: Problems) -> Manifest | None:
    """As `load_manifest`, from parsed JSON."""
    manifest = salvage(Manifest, data, path, problems, _STAND_INS)
    if manifest is None:
        return None
    for field, entries in (("arms", manifest.arms), ("tasks", manifest.tasks)):
        for name in repeated(entry.id for entry in entries):
            problems.add(path, field, f"the id {name!r} is used twice. Rename one.")
    for task in manifest.tasks:
        for field, message in (*_corpus_faults(task, manifest, data), *_label_faults(task)):
            problems.add(path, f"tasks[{task.id!r}].{field}", message)
    return manifest


def _corpus_faults(task: Task, manifest: Manifest, data: Any) -> Iterator[tuple[str, str]]:
    corpus = manifest.corpora.get(task.corpus)
    if corpus is None:
        if task.corpus not in data["corpora"]:  # otherwise its own fault is already noted
            yield (
                "corpus",
                f"{task.corpus!r} is not in corpora. {suggest(task.corpus, data['corpora'])}",
            )
        return
    for field, own, expected in (
        ("language", task.language, corpus.language),
        ("snapshot.parent_revision", task.snapshot.parent_revision, corpus.parent_revision),
    ):
        if own != expected:
            yield field, f"is {own!r}, but its corpus has {expected!r}. Make them agree."


def _label_faults(task: Task) -> Iterator[tuple[str, str]]:
    for path in repeated(file.path for file in task.snapshot.files):
        yield "snapshot.files", f"{path!r} is listed twice. Remove one."
    hashes = {file.path: file.sha256 for file in task.snapshot.files}
    for index, label in enumerate(task.labels):
        if label.path not in hashes:
            yield f"labels[{index}].path", f"{label.path!r} is not in snapshot.files. Add it there."
        elif label.sha256 != hashes[label.path]:
            yield f"labels[{index}].sha256", "differs from that in snapshot.files. Make them agree."
