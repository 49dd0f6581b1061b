"""BM25 over regions, by SQLite's FTS5. A file ranks where its best region does."""

import functools
import sqlite3
from collections.abc import Iterator

from trufflebench.baseline.index import Index
from trufflebench.baseline.source_files import Region
from trufflebench.baseline.words import identifiers, query_words, search_terms

_SCHEMA = """
    CREATE VIRTUAL TABLE terms USING fts5(path, name, body, content='', tokenize='porter unicode61')
"""
# A word in the path or the defined name counts double: a convention, fitted to no tasks.
# Regions are numbered in path order, so the rowid breaks ties by path.
_RANKING = """
    SELECT terms.rowid, regions.path FROM terms JOIN regions ON regions.rowid = terms.rowid
    WHERE terms MATCH ? ORDER BY bm25(terms, 2, 2, 1), terms.rowid
"""


class Bm25:
    def begin_index(self, database: sqlite3.Connection) -> None:
        database.execute(_SCHEMA)

    def add(self, database: sqlite3.Connection, region_id: int, region: Region, text: str) -> None:
        columns = [_spell_out(column) for column in (region.path, region.name or "", text)]
        insert = "INSERT INTO terms (rowid, path, name, body) VALUES (?, ?, ?, ?)"
        database.execute(insert, [region_id, *columns])

    def rank(self, index: Index, query: str) -> Iterator[Region]:
        terms = dict.fromkeys(term for word in query_words(query) for term in search_terms(word))
        if not terms:
            return
        # A term has only letters and digits, and in quotes it is never an FTS5 operator.
        any_term = " OR ".join(f'"{term}"' for term in terms)
        seen_paths = set()
        for region_id, path in index.database.execute(_RANKING, [any_term]):
            if path not in seen_paths:
                seen_paths.add(path)
                yield index.region(region_id)


def _spell_out(text: str) -> str:
    return " ".join(map(_spell_out_identifier, identifiers(text)))


@functools.lru_cache(maxsize=1 << 15)  # code repeats its identifiers
def _spell_out_identifier(identifier: str) -> str:
    return " ".join(search_terms(identifier))
