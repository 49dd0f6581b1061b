"""The ranker that keeps no index, and runs ripgrep for each search."""

import sqlite3
from collections.abc import Iterator

from trufflebench.baseline.index import Index
from trufflebench.baseline.ripgrep import find_ripgrep, rank_files
from trufflebench.baseline.source_files import Region, name_only_region, read_text_file
from trufflebench.subjects.trufflepig.files import INDEXED


class Grep:
    def begin_index(self, database: sqlite3.Connection) -> None:
        find_ripgrep()

    def add(self, database: sqlite3.Connection, region_id: int, region: Region, text: str) -> None:
        """Nothing is kept: every search reads the live files."""

    def rank(self, index: Index, query: str) -> Iterator[Region]:
        for file in rank_files(index.root, query, *INDEXED):
            try:
                source = read_text_file(index.root, file.path)
            except OSError:
                continue
            if source is not None:
                yield source.region_of_lines(file.first_line, file.last_line)
            elif file.matches_name:
                yield name_only_region(file.path)
