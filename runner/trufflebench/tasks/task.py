"""Tasks and their labels, in the one shape that every kind of manifest is read into."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field, PositiveInt

from trufflebench.record.task_set import TaskSet
from trufflebench.sources.corpora import CorpusConfig
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError
from trufflebench.support.fields import Table

Span = tuple[int, int]  # half-open bytes

HELD_OUT = "held-out"
GROUPINGS = ("corpus", "language", "category")  # what figures are broken down by

# By task and then by CORPUS/PATH, the path on disk where that has its accents in another form.
Spellings = Mapping[str, Mapping[str, str]]


class Limits(Table):
    maximum_tool_calls: PositiveInt
    maximum_emitted_tokens: PositiveInt
    maximum_output_tokens_per_call: PositiveInt
    task_timeout_seconds: float = Field(gt=0)


class FrozenFile(NamedTuple):
    corpus: str
    path: str
    sha256: str  # blank until it is pinned, if the manifest gives none

    @property
    def name(self) -> str:
        return f"{self.corpus}/{self.path}"


@dataclass(frozen=True)
class Label:
    corpus: str
    path: str  # from the root of its task's snapshot, which is the subfolder if there is one
    sha256: str
    span: Span | None = None  # None labels the whole file
    grade: int = 1
    provenance: str | None = None

    @property
    def file(self) -> FrozenFile:
        return FrozenFile(self.corpus, self.path, self.sha256)

    @property
    def bounds(self) -> dict[str, int | None]:
        """The span as stored records write it."""
        return dict(zip(("start", "end"), self.span or (None, None), strict=True))

    def span_in(self, content: bytes) -> Span:
        return self.span or (0, len(content))

    def overlaps(self, span: Span) -> bool:
        return self.span is None or (span[0] < self.span[1] and self.span[0] < span[1])


@dataclass(frozen=True)
class Task:
    id: str
    query: str
    labels: Sequence[Label]
    revision: str | None = None  # of its corpus, when it was labelled
    listed_files: Sequence[FrozenFile] = ()  # all that must be unchanged, if the manifest lists it
    allows_new_files: bool = True
    query_is_prose: bool | None = None  # None leaves it to be checked before a run
    followup_queries: Sequence[str] = ()
    requires_ctx: bool = False
    prompt: str = ""
    intent: str = ""
    language: str = ""
    snapshot: str = ""  # a key of Manifest.snapshots; by default its corpus's name
    category: str | None = None
    task_set: str | None = None  # the name of one of Manifest.sets

    def __post_init__(self) -> None:
        if self.labels and not self.snapshot:
            object.__setattr__(self, "snapshot", self.corpus)

    @property
    def field(self) -> str:
        """Its place in the manifest, for messages."""
        return f"tasks[{self.id!r}]"

    @property
    def corpus(self) -> str:
        """For a task of version 2, whose labels all lie in one."""
        return self.labels[0].corpus

    @property
    def corpora(self) -> list[str]:
        return list(dict.fromkeys(label.corpus for label in self.labels))

    def group(self, grouping: str) -> str | None:
        """Its place in one of GROUPINGS."""
        if grouping == "corpus":
            return " + ".join(sorted(self.corpora))
        return getattr(self, grouping) or None

    @property
    def snapshots(self) -> list[str]:
        """Only a task of version 1 has several, and each has its corpus's name."""
        return [self.snapshot, *self.corpora[1:]]

    @property
    def frozen_files(self) -> list[FrozenFile]:
        return list(self.listed_files or dict.fromkeys(label.file for label in self.labels))

    def pinned(self, hashes: Mapping[str, str]) -> Self:
        """With the hashes, by CORPUS/PATH, of the labels that state none."""
        labels = [
            replace(it, sha256=it.sha256 or hashes.get(it.file.name, "")) for it in self.labels
        ]
        return replace(self, labels=labels)

    def respelt(self, spellings: Spellings) -> Self:
        if not (paths := spellings.get(self.id)):
            return self
        labels = [replace(it, path=paths.get(it.file.name, it.path)) for it in self.labels]
        listed = [it._replace(path=paths.get(it.name, it.path)) for it in self.listed_files]
        return replace(self, labels=labels, listed_files=listed)


class LabelledCorpus(NamedTuple):
    root: str
    revision: str | None = None


class LabelledSnapshot(NamedTuple):
    """A corpus's files at the moment when they were labelled."""

    corpus: str
    revision: str | None = None
    source: CorpusConfig | None = None  # its paths are relative to the manifest
    subfolder: str | None = None  # it alone is searched, and the labels' paths start there


@dataclass(frozen=True)
class Manifest:
    version: int
    tasks: Sequence[Task]
    label: str | None
    split: str
    held_out_claim: bool
    corpora: Mapping[str, LabelledCorpus] = field(default_factory=dict)  # those that it locates
    stated_limits: Limits | None = None
    arms: Sequence[str] = ()
    solver_arms: Sequence[str] = ()
    snapshots: Mapping[str, LabelledSnapshot] = field(default_factory=dict)
    sets: Sequence[TaskSet] = ()

    @property
    def limits(self) -> Limits:
        """For the workloads that take only version 2, which always states them."""
        assert self.stated_limits
        return self.stated_limits

    def sets_of(self, task_ids: Collection[str]) -> list[TaskSet]:
        """The public sets that these tasks come from, which a report must credit."""
        names = {task.task_set for task in self.tasks if task.id in task_ids}
        return [it for it in self.sets if it.name in names]

    def pinned(self, hashes: Mapping[str, str], spellings: Spellings) -> Self:
        return replace(self, tasks=[it.respelt(spellings).pinned(hashes) for it in self.tasks])


def matching_ids(pattern: str, ids: Sequence[str]) -> list[str]:
    """An id means that task alone, even if it holds a character that globs treat specially."""
    return [pattern] if pattern in ids else [id for id in ids if fnmatchcase(id, pattern)]


def matched_ids(patterns: Sequence[str], ids: Sequence[str]) -> set[str]:
    """A pattern that matches nothing is most likely misspelt, and is refused."""
    matched: set[str] = set()
    for pattern in patterns:
        if not (matches := matching_ids(pattern, ids)):
            raise InputError(f"{pattern!r} matches no task. {suggest(pattern, ids)}")
        matched.update(matches)
    return matched


def held_out_path(manifest: Path) -> Path:
    """Where the held-out split of a mined manifest lies."""
    return manifest.with_name(f"{manifest.stem}.{HELD_OUT}{manifest.suffix}")
