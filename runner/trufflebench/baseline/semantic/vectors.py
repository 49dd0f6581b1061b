"""A member's embeddings: one file beside its index, which is replaced whole and never edited.

It holds the fingerprints of the index and of the model, then a float32 row for each region.
Until it is whole, its chunks lie in a folder, from which an interrupted preparation goes on.
"""

import fcntl
import itertools
import mmap
import shutil
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from trufflebench.baseline.index import Index, index_file
from trufflebench.baseline.source_files import Region, read_unchanged
from trufflebench.baseline.words import identifier_parts, identifiers
from trufflebench.baseline.workspace import Member

if TYPE_CHECKING:
    from trufflebench.baseline.semantic.encoder import Encoder

_HEADER_BYTES = 128  # two SHA-256 digests in hex
_CHUNK_REGIONS = 512  # enough to find texts of like length, and few enough to hold in memory


def plain_words(text: str) -> str:
    """The model was trained on prose, so code is reduced to its words."""
    return " ".join(part for name in identifiers(text) for part in identifier_parts(name))


def passages(root: Path, regions: Iterable[Region]) -> Iterator[str]:
    """For each region its path, its name and its text, in that order: the end may be cut off."""
    for _, of_one_file in groupby(regions, key=lambda region: region.path):
        first, *others = of_one_file
        content = read_unchanged(root, first).content if first.revision else b""
        for region in (first, *others):
            text = content[region.start : region.end].decode(errors="replace")
            yield plain_words(f"{region.path} {region.name or ''} {text}")


class Vectors:
    def __init__(self, state_directory: Path, member: Member, index: Index) -> None:
        self._index = index
        self._file = index_file(state_directory, member).with_suffix(".vectors")
        self._chunks = self._file.with_suffix(".vectors-chunks")

    def are_prepared(self) -> bool:
        """For this index, by whichever model."""
        return self._stored_header().startswith(self._index.fingerprint.encode())

    def are_prepared_by(self, encoder: "Encoder") -> bool:
        return self._stored_header() == self._header(encoder)

    def embedded_regions(self) -> int:
        total = self._index.region_count()
        chunks = len(list(self._chunks.glob(f"{self._index.fingerprint}*")))
        return total if self.are_prepared() else min(total, chunks * _CHUNK_REGIONS)

    def prepare(self, encoder: "Encoder") -> None:
        with self._file.with_suffix(".vectors-lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.are_prepared_by(encoder):
                return
            self._chunks.mkdir(exist_ok=True)
            texts = passages(self._index.root, self._index.regions())
            draft = self._file.with_suffix(".vectors-draft")
            with draft.open("wb") as file:
                file.write(self._header(encoder))
                while chunk := list(itertools.islice(texts, _CHUNK_REGIONS)):
                    kept = self._chunks / f"{self._header(encoder).decode()}-{file.tell()}"
                    if not kept.exists():
                        (self._chunks / "draft").write_bytes(encoder.embed(chunk).tobytes())
                        (self._chunks / "draft").replace(kept)
                    file.write(kept.read_bytes())
            draft.replace(self._file)
            shutil.rmtree(self._chunks)

    def nearest(self, encoder: "Encoder", query: str) -> list[int]:
        """The ids of all regions, the closest to the query first."""
        with self._file.open("rb") as file:
            stored = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return [row + 1 for row in encoder.nearest(query, stored, _HEADER_BYTES)]

    def _header(self, encoder: "Encoder") -> bytes:
        return f"{self._index.fingerprint}{encoder.fingerprint}".encode()

    def _stored_header(self) -> bytes:
        if not self._file.exists():
            return b""
        with self._file.open("rb") as file:
            return file.read(_HEADER_BYTES)
