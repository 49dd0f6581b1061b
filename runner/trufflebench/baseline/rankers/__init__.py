"""Rankers: all that differs between one baseline build and another."""

import sqlite3
from collections.abc import Iterator
from typing import Protocol

from trufflebench.baseline.index import Index
from trufflebench.baseline.rankers.bm25 import Bm25
from trufflebench.baseline.rankers.grep import Grep
from trufflebench.baseline.source_files import Region


class Ranker(Protocol):
    def begin_index(self, database: sqlite3.Connection) -> None:
        """Check for the tools that it needs, and add its own tables to a new index."""

    def add(self, database: sqlite3.Connection, region_id: int, region: Region, text: str) -> None:
        """Take in one region of a new index."""

    def rank(self, index: Index, query: str) -> Iterator[Region]:
        """The best region of each matching file, best first. Ties go by path."""


RANKERS: dict[str, Ranker] = {"bm25": Bm25(), "grep": Grep()}
