"""The rows of a published table, in JSON, JSON lines, TSV or Parquet."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from trufflebench.support import saved
from trufflebench.support.documents import Model, validate
from trufflebench.support.errors import InputError

SUFFIXES = (".jsonl", ".jsonl.gz", ".parquet", ".tsv", ".json")

_CHUNK_BYTES = 1 << 20


class Row(NamedTuple):
    place: str
    fields: Any
    fault: str | None = None

    def read(self, model: type[Model]) -> Model | str:
        """The row, or what is wrong with it."""
        if self.fault:
            return self.fault
        try:
            return validate(model, self.fields, Path("row"))
        except InputError as error:
            return " ".join(it.removeprefix("row: ") for it in error.problems)

    def name(self, key: str) -> str:
        written = self.fields.get(key) if isinstance(self.fields, dict) else None
        return written if isinstance(written, str) and written.strip() else self.place


def rows_of(path: Path) -> Iterator[Row]:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return _numbered(path, _parquet_rows(path))
    if suffix == ".tsv":
        return _tsv_rows(path)
    return _json_rows(path)


def listed_rows(path: Path) -> Iterator[Row]:
    """Of a file that is one JSON list, so that a row's number is its place in that list."""
    if not isinstance(rows := saved.parse_json(path, saved.read_bytes(path)), list):
        raise InputError(f"{path}: is not a list. Put its rows between [ and ].")
    return _numbered(path, iter(rows))


def _numbered(path: Path, rows: Iterator[Any]) -> Iterator[Row]:
    return (Row(f"{path.name}, row {number}", it) for number, it in enumerate(rows, 1))


def _json_rows(path: Path) -> Iterator[Row]:
    lines = ((number, it) for number, it in enumerate(_lines(path), 1) if it.strip())
    for index, (number, line) in enumerate(lines):
        if index == 0 and line.lstrip().startswith("["):  # one list, and not one row a line
            text = "\n" * (number - 1) + "\n".join([line, *(it for _, it in lines)])
            yield from _numbered(path, iter(saved.parse_json(path, text.encode())))
            return
        place = f"{path.name}, line {number}"
        try:
            yield Row(place, json.loads(line, object_pairs_hook=saved.without_repeated_keys))
        except (ValueError, RecursionError) as error:
            yield Row(place, None, f"is not valid JSON: {getattr(error, 'msg', error)}.")


def _tsv_rows(path: Path) -> Iterator[Row]:
    reader = csv.DictReader(_lines(path), delimiter="\t")
    try:
        reader.fieldnames = [it.strip().lower() for it in reader.fieldnames or ()]
        for fields in reader:
            if any(str(it or "").strip() for it in fields.values()):
                yield Row(f"{path.name}, line {reader.line_num}", fields)
    except csv.Error as error:
        raise InputError(f"{path}: line {reader.line_num}: {error}. Correct it there.") from error


def _lines(path: Path) -> Iterator[str]:
    decoder, unfinished = saved.TextDecoder(path), ""
    with_lf = io.IncrementalNewlineDecoder(None, translate=True).decode
    with saved.open_file(path) as file:
        stream: io.BufferedIOBase = gzip.GzipFile(fileobj=file) if path.suffix == ".gz" else file
        try:
            while chunk := stream.read(_CHUNK_BYTES):
                text = unfinished + with_lf(decoder.decode(chunk, final=False))
                *lines, unfinished = text.split("\n")
                yield from lines
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path}: cannot be read ({error}). Download it again.") from error
    yield unfinished + decoder.decode(b"", final=True)


def _parquet_rows(path: Path) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(
            f"{path}: reading Parquet needs pyarrow. Run `pip install 'trufflebench[parquet]'`, "
            "or give the rows as JSON lines."
        ) from error
    with saved.open_file(path) as file:
        try:
            for batch in pyarrow.parquet.ParquetFile(file).iter_batches(1000):
                yield from batch.to_pylist()
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(
                f"{path}: is not a Parquet file ({error}). Download it again; a clone without "
                "Git LFS holds only a pointer to it."
            ) from error
