"""semble's benchmark: `repos.json`, and a file of queries for each repository in `annotations/`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from trufflebench.record.task_set import TaskSet
from trufflebench.support.errors import InputError
from trufflebench.support.fields import CorpusPath, OpenTable, Text
from trufflebench.tasks.importers.imported import Imported, LeftOut, Query, Question
from trufflebench.tasks.importers.repositories import Checkout, Choice, Target, Wanted, pinned
from trufflebench.tasks.importers.rows import listed_rows

ABOUT = TaskSet(
    name="semble's benchmark",
    licence="MIT",
    credit="Thomas van Dongen (MinishLab)",
    labelled_by="a language model",
)

_Line = Annotated[int, Field(gt=0, strict=False)]


class _Repository(OpenTable):
    name: Text
    language: Text
    url: Text
    revision: Text
    benchmark_root: CorpusPath | None = None

    @field_validator("benchmark_root", mode="before")
    @classmethod
    def _plain(cls, root: Any) -> Any:
        if not isinstance(root, str):
            return root
        return None if root in ("", ".", "./") else root.removeprefix("./").removesuffix("/")


class _Target(OpenTable):
    path: CorpusPath
    start_line: _Line | None = None
    end_line: _Line | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_string_is_a_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.lines and self.lines[0] > self.lines[1]:
            raise ValueError("ends before it starts.")
        return self

    @property
    def lines(self) -> tuple[int, int] | None:
        return (self.start_line, self.end_line) if self.start_line and self.end_line else None


class _Annotation(OpenTable):
    query: Query
    relevant: list[_Target] = []
    secondary: list[_Target] = []
    category: Text | None = None
    repo: Text | None = None


def read(directory: Path, choice: Choice) -> Imported:
    if not (directory / "repos.json").exists() and (directory / "benchmarks").is_dir():
        directory /= "benchmarks"
    listing = directory / "repos.json"
    if not (files := sorted(directory.glob("annotations/*.json"))):
        raise InputError(
            f"{directory}: has no annotations/*.json. Name a clone of semble, or its benchmarks/."
        )
    repositories = {row.name("name"): row.read(_Repository) for row in listed_rows(listing)}
    choice.check(repositories)
    rows = [row for file in files for row in _rows(file, repositories)]
    asked_about = {it.checkout.repository for it in rows if isinstance(it, Wanted)}
    unused = [it for it in repositories if it not in asked_about and choice.takes(it)]
    remarks = [f"No query is about {', '.join(unused)}."] if unused else []
    tasks = pinned(rows, choice, listing, has_many_commits=False)
    return Imported(ABOUT, "model-labelled", tasks, remarks)


def _rows(file: Path, repositories: Mapping[str, _Repository | str]) -> Iterator[Wanted | LeftOut]:
    for number, row in enumerate(listed_rows(file), 1):
        id, written = f"{file.stem}-{number:02}", row.read(_Annotation)
        if isinstance(written, str):
            yield LeftOut(id, written)
            continue
        name = written.repo or file.stem
        repository = repositories.get(name, "is missing.")
        # semble scores its secondary targets as it does the others.
        targets = [Target(it.path, it.lines) for it in (*written.relevant, *written.secondary)]
        if isinstance(repository, str):
            yield LeftOut(id, f"repos.json: {name}: {repository}")
        elif not targets:
            yield LeftOut(id, "it has no target.")
        else:
            query = written.query
            yield Wanted(
                Question(id, query, query, written.category, repository.language),
                Checkout(name, repository.url, repository.revision, repository.benchmark_root),
                targets,
            )
