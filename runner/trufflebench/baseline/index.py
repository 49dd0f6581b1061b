"""Reading a member's index: one SQLite file, which is replaced whole and never edited."""

import contextlib
import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from trufflebench.baseline.errors import CallError
from trufflebench.baseline.source_files import Region
from trufflebench.baseline.workspace import Member

SCHEMA = """
    CREATE TABLE summary (generation INTEGER, fingerprint TEXT, coverage TEXT);
    CREATE TABLE regions (  -- a Region's fields; a path is a BLOB because it may not be UTF-8
        path BLOB, revision TEXT, start INTEGER, end INTEGER,
        start_line INTEGER, end_line INTEGER, name TEXT
    );
    CREATE INDEX regions_by_path ON regions (path);
    CREATE INDEX regions_by_name ON regions (name);
"""


class Index:
    def __init__(self, root: Path, database: sqlite3.Connection) -> None:
        self.root = root
        self.database = database
        generation, fingerprint, coverage = database.execute("SELECT * FROM summary").fetchone()
        self.generation: int = generation
        self.fingerprint: str = fingerprint
        self.coverage: dict[str, int] = json.loads(coverage)

    def region(self, region_id: int) -> Region:
        return self._regions_where("rowid", region_id)[0]

    def regions(self) -> Iterator[Region]:
        """All of them, by id. Ids run from 1 with no gaps."""
        return map(self.region, range(1, self.region_count() + 1))

    def region_count(self) -> int:
        count: int = self.database.execute("SELECT count(*) FROM regions").fetchone()[0]
        return count

    def regions_of(self, path: str) -> list[Region]:
        return self._regions_where("path", os.fsencode(path))

    def definitions_of(self, name: str) -> list[Region]:
        return self._regions_where("name", name)

    def _regions_where(self, column: str, value: object) -> list[Region]:
        query = f"SELECT * FROM regions WHERE {column} = ? ORDER BY rowid"
        rows = self.database.execute(query, [value])
        return [Region(os.fsdecode(path), *fields) for path, *fields in rows]


def index_file(state_directory: Path, member: Member) -> Path:
    """Named for the root alone, so that a cache and a workspace file can both be moved."""
    identity = hashlib.sha256(os.fsencode(member.root)).hexdigest()[:24]
    return state_directory / "indexes" / f"{identity}.sqlite3"


def require_root(member: Member) -> None:
    if not member.root.is_dir():
        raise CallError("member_unavailable", f"{member.root} is not a directory")


@contextlib.contextmanager
def open_index(state_directory: Path, member: Member) -> Iterator[Index]:
    require_root(member)
    file = index_file(state_directory, member)
    if not file.exists():
        raise CallError("not_indexed", f"{member.root} has no index in this cache; run `index`")
    with contextlib.closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as database:
        yield Index(member.root, database)
