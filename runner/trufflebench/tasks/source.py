"""The TOML file in which tasks are written, with labels as line ranges."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, TypeAdapter, ValidationError, model_validator

from trufflebench.sources.corpora import CorpusConfig
from trufflebench.support.documents import (
    parse_toml,
    quoted,
    read_bytes,
    repeated,
    suggest,
    validate,
)
from trufflebench.support.errors import Problems
from trufflebench.support.fields import CorpusPath, Name, Table, Text

DEVELOPMENT = "development"
UNSPECIFIED = "unspecified"


@dataclass(frozen=True)
class WrittenLabel:
    """`PATH:FIRST-LAST`, `PATH:LINE`, or `PATH` for a whole file. Lines count from 1."""

    path: str
    lines: tuple[int, int] | None = None

    def __str__(self) -> str:
        return f"{self.path}:{self.lines[0]}-{self.lines[1]}" if self.lines else self.path


def parse_label(text: object) -> WrittenLabel:
    if not isinstance(text, str):
        raise ValueError(f"{quoted(text)} is no label. Write it as 'src/net.rs:40-62'.")
    path, lines = text, None
    if match := re.fullmatch(r"(?s)(.*):([0-9]{1,9})(?:-([0-9]{1,9}))?", text):
        path, lines = match[1], (int(match[2]), int(match[3] or match[2]))
        if not 1 <= lines[0] <= lines[1]:
            raise ValueError(f"{text!r} holds no line. Count from 1, and put the first line first.")
    try:
        return WrittenLabel(TypeAdapter(CorpusPath).validate_python(path), lines)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from error


class WrittenTask(Table):
    id: Text
    corpus: Text | None = None
    query: Text
    query_is_prose: bool | None = None
    labels: list[Annotated[WrittenLabel, PlainValidator(parse_label)]] = Field(min_length=1)


class WrittenRetrievalTask(WrittenTask):
    prompt: Text | None = None
    intent: Text = UNSPECIFIED

    def words(self) -> dict[str, Any]:
        """Its own fields, as a manifest spells them."""
        asked = {"intent": self.intent, "query": self.query, "prompt": self.prompt or self.query}
        return (
            {"id": self.id} | asked | self.model_dump(include={"query_is_prose"}, exclude_none=True)
        )


class WrittenNavigationTask(WrittenTask):
    followup_queries: list[Text] = Field(default=[], max_length=2)
    requires_ctx: bool = False

    def words(self) -> dict[str, Any]:
        return self.model_dump(exclude={"corpus", "labels"}, exclude_defaults=True)


class _Source(Table):
    workload: Literal["retrieval", "navigation"] = "retrieval"
    label: Text | None = None
    provenance: Text = "authored"
    split: Text = DEVELOPMENT
    held_out_claim: bool = False
    corpora: dict[Name, CorpusConfig] = Field(min_length=1)

    @model_validator(mode="after")
    def _development_tasks_are_not_held_out(self) -> Self:
        if self.held_out_claim and self.split == DEVELOPMENT:
            raise ValueError(
                'held_out_claim is true of a development split. Add split = "held-out", '
                "or remove the claim."
            )
        return self

    def locate(self, task: WrittenTask, label: WrittenLabel) -> tuple[str, str]:
        """A label's corpus and path. Among several corpora, it or its task names one."""
        if task.corpus or len(self.corpora) == 1:
            return task.corpus or next(iter(self.corpora)), label.path
        corpus, _, path = label.path.partition("/")
        return corpus, path


class RetrievalSource(_Source):
    arms: list[Name] = []
    languages: dict[Name, Text] = {}
    tasks: list[WrittenRetrievalTask] = Field(min_length=1)


class NavigationSource(_Source):
    tasks: list[WrittenNavigationTask] = Field(min_length=1)


TaskSource = RetrievalSource | NavigationSource


def load_task_source(path: Path) -> TaskSource:
    data = parse_toml(path, read_bytes(path))
    problems = Problems()
    source: TaskSource
    if data.get("workload", "retrieval") == "retrieval":
        source = validate(RetrievalSource, data, path)
        for name in repeated(source.arms):
            problems.add(path, "arms", f"{name!r} is listed twice. Remove one.")
        for name in sorted(source.languages.keys() - source.corpora.keys()):
            problems.add(path, "languages", _unknown_corpus(name, source))
    else:
        source = validate(NavigationSource, data, path)
    for name in repeated(task.id for task in source.tasks):
        problems.add(path, "tasks", f"the id {name!r} is used twice. Rename one.")
    for task in source.tasks:
        if fault := _corpus_fault(task, source):
            problems.add(path, f"tasks[{task.id!r}]", fault)
    problems.raise_if_any()
    return source


def _corpus_fault(task: WrittenTask, source: TaskSource) -> str | None:
    places = [source.locate(task, label) for label in task.labels]
    for corpus, path in places:
        if task.corpus and corpus not in source.corpora:
            return _unknown_corpus(corpus, source)
        if corpus not in source.corpora or not path:
            return (
                f'names no corpus. Add corpus = "NAME", or write each label as NAME/PATH. '
                f"{suggest(corpus, source.corpora)}"
            )
    if isinstance(source, RetrievalSource) and len({corpus for corpus, _ in places}) > 1:
        return 'has labels in several corpora. Split the task, or set workload = "navigation".'
    return None


def _unknown_corpus(name: str, source: TaskSource) -> str:
    return f"there is no [corpora.{name}]. {suggest(name, source.corpora)}"
