"""Prepared caches: a subject's index and vectors, kept as they were before any task query."""

import filecmp
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from trufflebench.record.events import CacheReady
from trufflebench.record.run import ArmRecord
from trufflebench.sources import cache_entries
from trufflebench.sources.tree import link_or_copy, stats_below
from trufflebench.subjects.registry import adapter_of
from trufflebench.support.locations import cache_directory, taking_turns
from trufflebench.support.staging import write_whole


@dataclass(frozen=True)
class PreparedCache:
    key: str
    lineage: str  # shared by the caches that differ only in the binary of one named build
    binary_sha256: str
    seeded_from: str | None = None  # the binary that first built it, if that was another

    @classmethod
    def of(cls, arm: ArmRecord, corpora: Mapping[str, object]) -> Self:
        """`corpora` has what identifies each one."""
        shared = (corpora, adapter_of(arm).index_key(arm), arm.runtime and arm.runtime.image_id)
        binary = arm.build.binary_sha256 or ""
        return cls(_digest(shared, binary), _digest(shared, arm.build.name), binary)

    @property
    def directory(self) -> Path:
        return cache_directory("prepared") / self.key

    def exists(self) -> bool:
        return cache_entries.is_intact(self.directory)

    def unfinished(self) -> Self:
        """The entry that keeps an interrupted embedding. No measured pass uses it."""
        return replace(self, key=_digest(self.key, "unfinished"))

    def predecessor(self) -> Self | None:
        """The cache that this build last used with these corpora, under whichever binary."""
        try:
            previous = type(self)(**json.loads(self._lineage_file.read_text()))
        except (OSError, ValueError):
            return None
        return previous if previous.exists() else None

    def seeded_by(self, previous: Self) -> Self:
        """Has its own key, so that a run without --reuse-cache never gets a mixed index."""
        return self._begun_by(previous.seeded_from or previous.binary_sha256)

    def among(self, used: Iterable[CacheReady]) -> Self | None:
        """This cache, seeded or not, if it is one of those that an arm has used."""
        for event in used:
            cache = self._begun_by(event.seeded_from) if event.seeded_from else self
            if cache.key == event.key:
                return cache
        return None

    def _begun_by(self, first: str) -> Self:
        return replace(self, key=_digest(self.key, first), seeded_from=first)

    def mark_as_latest(self) -> None:
        with taking_turns(f"prepared-{self.lineage}", "note its index"):
            write_whole(self._lineage_file, json.dumps(vars(self)).encode())

    def in_turn(self) -> AbstractContextManager[None]:
        """Held while it is made, stored, linked or discarded, so that two runs make it once."""
        return taking_turns(f"prepared-{self.key}", "make the same index")

    def store(self, index: Path) -> None:
        with cache_entries.draft_beside(self.directory) as draft:
            copy_index(index, draft)
            cache_entries.publish(draft, self.directory)

    def link_into(self, own: Path) -> None:
        cache_entries.note_use(self.directory)
        copy_index(self.directory, own, link_or_copy)

    def discard(self) -> None:
        cache_entries.discard(self.directory)

    @property
    def _lineage_file(self) -> Path:
        return cache_directory("prepared") / f"{self.lineage}.latest"


def copy_index(
    source: Path, destination: Path, copy: Callable[[str, str], object] = shutil.copyfile
) -> None:
    shutil.copytree(
        source,
        destination,
        symlinks=True,
        ignore=_sockets_and_pipes,
        dirs_exist_ok=True,
        copy_function=copy,
    )


def join_indexes(parts: Iterable[Path], joined: Path, left_out: Container[str]) -> bool:
    """Links them all into one folder. False if two of them differ in a file of one name."""
    joined.mkdir()
    for part in parts:
        for path, seen in stats_below(part):
            source, target = part / path, joined / path
            if path.partition("/")[0] in left_out:
                continue
            if os.path.lexists(target):
                if not _are_alike(source, target):
                    return False
            elif stat.S_ISDIR(seen.st_mode):
                target.mkdir()
                shutil.copymode(source, target)
            elif stat.S_ISLNK(seen.st_mode):
                target.symlink_to(source.readlink())
            else:
                link_or_copy(source, target)
    return True


def _are_alike(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    return (one.is_dir() and other.is_dir()) or filecmp.cmp(one, other, shallow=False)


def size_of_index(index: Path) -> int:
    return sum(it.st_size for _, it in stats_below(index) if stat.S_ISREG(it.st_mode))


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _sockets_and_pipes(directory: str, names: list[str]) -> list[str]:
    modes = {name: os.lstat(os.path.join(directory, name)).st_mode for name in names}
    return [name for name, mode in modes.items() if stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode)]
