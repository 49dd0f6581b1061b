"""What an import gives: tasks, the rows that gave none, and the manifest of both."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from trufflebench.record.task_set import TaskSet
from trufflebench.support.documents import some
from trufflebench.support.errors import InputError
from trufflebench.support.fields import Text
from trufflebench.tasks.origins import CorpusOrigin
from trufflebench.tasks.source import UNSPECIFIED
from trufflebench.tasks.spans import Place
from trufflebench.tasks.writing import Document, label_fields, language_of, snapshot, version_2_head

_LONGEST_ARGUMENT = (128 << 10) - 1  # Linux's MAX_ARG_STRLEN, less the closing NUL
_MOST_REASONS = 20


def _check_length(query: str) -> str:
    if len(query.encode()) > _LONGEST_ARGUMENT:
        raise ValueError("is over 128 KiB, which no command can be given.")
    return query


Query = Annotated[Text, AfterValidator(_check_length)]


class LeftOut(NamedTuple):
    row: str  # its task's id, or else its place in its file
    reason: str


@dataclass(frozen=True)
class ImportedSnapshot:
    name: str
    corpus: str
    origin: CorpusOrigin
    subfolder: str | None = None


@dataclass(frozen=True)
class Question:
    id: str
    query: str
    prompt: str
    category: str | None = None
    language: str | None = None  # by default, that of the files that its corpus's tasks label


@dataclass(frozen=True)
class ImportedTask:
    question: Question
    snapshot: ImportedSnapshot
    labels: Sequence[tuple[Place, int]]  # each with its grade


@dataclass(frozen=True)
class Imported:
    about: TaskSet
    provenance: str
    rows: Sequence[ImportedTask | LeftOut]
    remarks: Sequence[str] = ()
    files: Mapping[Path, bytes] = field(default_factory=dict)  # to write beside the manifest

    @property
    def tasks(self) -> list[ImportedTask]:
        return [it for it in self.rows if isinstance(it, ImportedTask)]

    @property
    def left_out(self) -> list[LeftOut]:
        return [it for it in self.rows if isinstance(it, LeftOut)]


def as_name(text: str) -> str:
    """A corpus's name, with room left for a snapshot's suffix."""
    return re.sub(r"[^\w-]", "-", text.replace("/", "__"), flags=re.ASCII).lstrip("-")[:48] or "_"


def manifest_of(imported: Imported, out: Path) -> Document:
    if not (tasks := imported.tasks):
        raise InputError("no row gave a task.", *_reasons(imported))
    firsts: dict[str, ImportedTask] = {}
    labelled: dict[str, set[str]] = defaultdict(set)
    for task in tasks:
        firsts.setdefault(task.snapshot.corpus, task)
        labelled[task.snapshot.corpus] |= {place.file.path for place, _ in task.labels}
    corpora = {
        name: {
            "root": it.snapshot.origin.manifest_root(out),
            "parent_revision": it.snapshot.origin.revision,
            "language": it.question.language or language_of(labelled[name]),
        }
        for name, it in firsts.items()
    }
    about = {"label": imported.about.name, "split": "public", "held_out_claim": False}
    return version_2_head(about) | {
        "sets": [imported.about.model_dump()],
        "corpora": corpora,
        "corpus_sources": {
            name: it.snapshot.origin.source_entry(out) for name, it in firsts.items()
        },
        "snapshots": {it.snapshot.name: _snapshot_entry(it.snapshot) for it in tasks},
        "tasks": [_task(it, imported, corpora[it.snapshot.corpus]["language"]) for it in tasks],
        # By reason, since BEIR's queries of other splits can fill a manifest by themselves.
        "left_out": [{"reason": it, "rows": rows} for it, rows in _by_reason(imported)],
    }


def _snapshot_entry(it: ImportedSnapshot) -> Document:
    subfolder = {"subfolder": it.subfolder} if it.subfolder else {}
    return {"corpus": it.corpus, "revision": it.origin.revision, **subfolder}


def _task(task: ImportedTask, imported: Imported, language: str) -> Document:
    question, places = task.question, [place for place, _ in task.labels]
    return {
        "id": question.id,
        "corpus": task.snapshot.corpus,
        "language": language,
        "intent": UNSPECIFIED,
        **({"category": question.category} if question.category else {}),
        "task_set": imported.about.name,
        "query": question.query,
        "query_is_prose": True,
        "prompt": question.prompt,
        "labels": [
            label_fields(place, place.span) | {"grade": grade, "provenance": imported.provenance}
            for place, grade in task.labels
        ],
        "snapshot": {"name": task.snapshot.name} | snapshot(places, task.snapshot.origin.revision),
    }


def report_of(imported: Imported, out: Path) -> Document:
    return {
        "manifest": str(out),
        "set": imported.about.model_dump(),
        "rows": len(imported.rows),
        "tasks": len(imported.tasks),
        "left_out": [it._asdict() for it in imported.left_out],
        "remarks": list(imported.remarks),
    }


def report_lines(imported: Imported, out: Path) -> Iterator[str]:
    counts = f"Rows: {len(imported.rows):,}. Imported: {len(imported.tasks):,}."
    yield f"Wrote {out}. {counts} Left out: {len(imported.left_out):,}."
    yield from _reasons(imported)
    yield from imported.remarks
    yield imported.about.in_words()


def _by_reason(imported: Imported) -> list[tuple[str, list[str]]]:
    by_reason = defaultdict(list)
    for row, reason in imported.left_out:
        by_reason[reason].append(row)
    return sorted(by_reason.items(), key=lambda it: -len(it[1]))


def _reasons(imported: Imported) -> Iterator[str]:
    commonest = _by_reason(imported)
    for reason, rows in commonest[:_MOST_REASONS]:
        yield f"  {some(rows)}: {reason}"
    if rest := sum(len(rows) for _, rows in commonest[_MOST_REASONS:]):
        yield f"  And {rest:,} more, which --json lists."
