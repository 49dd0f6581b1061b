"""BEIR's format, which CoIR and MTEB use too: documents, queries and graded judgements."""

import hashlib
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, Field

from trufflebench.record.task_set import TaskSet
from trufflebench.sources.corpora import CorpusConfig
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.fields import OpenTable, Text, as_written
from trufflebench.tasks.importers.imported import (
    Imported,
    ImportedSnapshot,
    ImportedTask,
    LeftOut,
    Query,
    Question,
    as_name,
)
from trufflebench.tasks.importers.rows import SUFFIXES, Row, rows_of
from trufflebench.tasks.origins import CorpusOrigin
from trufflebench.tasks.spans import Place, SourceFile

_UNSTATED = "not stated"


def _a_number_is_its_digits(value: Any) -> Any:
    return str(value) if type(value) is int else value


_Id = Annotated[Text, BeforeValidator(_a_number_is_its_digits)]


class _Named(OpenTable):
    id: _Id = Field(validation_alias=AliasChoices("_id", "id"))


class _Document(_Named):
    title: str | None = None
    text: str


class _Query(_Named):
    text: Query


class _Judgement(OpenTable):
    query: _Id = Field(validation_alias=AliasChoices("query-id", "query_id"))
    document: _Id = Field(validation_alias=AliasChoices("corpus-id", "corpus_id"))
    score: int = Field(strict=False)


def about(directory: Path) -> TaskSet:
    """The format says nothing of whose work a set is, and each set has its own licence."""
    name = directory.resolve().name or "BEIR"
    credit = "its makers, in the format of BEIR (Thakur et al., 2021)"
    return TaskSet(name=name, licence=_UNSTATED, credit=credit, labelled_by=_UNSTATED)


def archive_path(out: Path) -> Path:
    return out.with_name(f"{out.stem}.corpus.zip")


def read(directory: Path, out: Path, about: TaskSet, split: str, suffix: str) -> Imported:
    """Each document becomes a file of an archive, which belongs beside the manifest `out`."""
    judgements = _table(directory, f"qrels/{split}", f"data/{split}", f"qrels/{split}/*")
    queries = list(_table(directory, "queries", "queries/*", "data/queries"))
    documents = _table(directory, "corpus", "corpus/*", "data/corpus")
    grades, zeros = _grades(judgements)
    with progress.step("Packing the documents"):
        packer = _Packer(suffix, {id for it in grades.values() for id in it})
        archive = packer.pack(documents)
    sha256, corpus = hashlib.sha256(archive).hexdigest(), as_name(about.name)
    entry = CorpusConfig(archive=f"./{as_written(archive_path(out).name)}", sha256=sha256)
    snapshot = ImportedSnapshot(corpus, corpus, CorpusOrigin(f"sha256:{sha256}", entry, out))
    remarks = [
        f"The corpus is {archive_path(out)}. Documents: {packer.count:,}.",
        *([f"Judgements that are no label, with a grade of 0 or less: {zeros:,}."] * bool(zeros)),
    ]
    if _UNSTATED in (about.licence, about.labelled_by):
        remarks.append("Say whose work it is with --credit, --licence and --labelled-by.")
    rows = list(_rows(queries, grades, packer.labelled, snapshot))
    return Imported(about, "judged", rows, remarks, {archive_path(out): archive})


def _table(directory: Path, *stems: str) -> Iterator[Row]:
    """One file, or the shards that the model hub cuts it into."""
    for pattern in (
        f"{it}{shard}{end}" for it in stems for shard in ("", "-*-of-*") for end in SUFFIXES
    ):
        if files := sorted(directory.glob(pattern)):
            return (row for file in files for row in rows_of(file))
    raise InputError(
        f"{directory}: has no {stems[0]} in JSON lines, TSV or Parquet. Name the folder that holds "
        "corpus.jsonl, queries.jsonl and qrels/, and the file in qrels/ with --split."
    )


def _grades(rows: Iterator[Row]) -> tuple[dict[str, dict[str, int]], int]:
    """By query and document, and how many are no label. One unread line could change any task."""
    grades: dict[str, dict[str, int]] = defaultdict(dict)
    for row in rows:
        if isinstance(it := row.read(_Judgement), str):
            raise InputError(
                f"{row.place}: {it} The columns are query-id, corpus-id and score. In TSV, the "
                "first line names them, and tabs stand between them."
            )
        if grades[it.query].setdefault(it.document, it.score) != it.score:
            raise InputError(f"{row.place}: gives an earlier pair another score. Remove one.")
    labels = {query: {id: n for id, n in it.items() if n > 0} for query, it in grades.items()}
    return labels, sum(map(len, grades.values())) - sum(map(len, labels.values()))


class _Packer:
    def __init__(self, suffix: str, wanted: Collection[str]) -> None:
        self._suffix, self._wanted = suffix, wanted
        self.labelled: dict[str, SourceFile] = {}
        self.count = 0

    def pack(self, rows: Iterator[Row]) -> bytes:
        """A document that is left out would make every query easier, so a faulty one is refused."""
        packed, hashes = io.BytesIO(), dict[str, int]()
        with zipfile.ZipFile(packed, "w") as archive:
            for row in rows:
                if isinstance(it := row.read(_Document), str):
                    raise InputError(f"{row.place}: {it}")
                text = f"{it.title}\n{it.text}" if it.title else it.text
                file = SourceFile(self._path(it.id), text.encode(errors="replace"))
                if it.id not in hashes:
                    # Not compressed, and with a fixed date, so that every import has one hash.
                    archive.writestr(zipfile.ZipInfo(f"corpus/{file.path}"), file.content)
                if hashes.setdefault(it.id, hash(text)) != hash(text):
                    raise InputError(f"{row.place}: another document has its id. Remove one.")
                if it.id in self._wanted:
                    self.labelled[it.id] = file
        self.count = len(hashes)
        return packed.getvalue()

    def _path(self, id: str) -> str:
        if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", id):
            return f"{id}.{self._suffix}"
        return f"_{hashlib.sha256(id.encode()).hexdigest()[:20]}.{self._suffix}"


def _rows(
    queries: list[Row],
    grades: Mapping[str, Mapping[str, int]],
    files: Mapping[str, SourceFile],
    snapshot: ImportedSnapshot,
) -> Iterator[ImportedTask | LeftOut]:
    seen = set()
    for row in queries:
        if isinstance(query := row.read(_Query), str):
            if isinstance(named := row.read(_Named), str):
                yield LeftOut(row.place, query)
            else:
                seen.add(named.id)
                yield LeftOut(f"{snapshot.corpus}-{named.id}", query)
            continue
        id, labels = f"{snapshot.corpus}-{query.id}", grades.get(query.id)
        lacking = [it for it in labels or () if it not in files or not files[it].content]
        if query.id in seen:
            yield LeftOut(id, "an earlier row has the same id.")
        elif labels is None:
            yield LeftOut(id, "this split has no judgement of it.")
        elif not labels:
            yield LeftOut(id, "none of its grades is above 0.")
        elif lacking:
            yield LeftOut(id, f"its document {lacking[0]} is empty, or not in the corpus.")
        else:
            places = [(Place(snapshot.corpus, files[it], None), n) for it, n in labels.items()]
            yield ImportedTask(Question(id, query.text, query.text), snapshot, places)
        seen.add(query.id)
    for unknown in (it for it in grades if it not in seen):
        yield LeftOut(f"{snapshot.corpus}-{unknown}", "it is judged, but is not among the queries.")
