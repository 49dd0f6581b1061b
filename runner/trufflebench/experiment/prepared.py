"""Prepared caches: a subject's index and vectors, kept as they were before any task query."""

import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from trufflebench.formats.events import CacheReady, SandboxKind
from trufflebench.formats.run import ArmRecord
from trufflebench.locations import STAGING_PREFIX, cache_directory, staged_directory
from trufflebench.locks import taking_turns
from trufflebench.sources.tree import every_path


@dataclass(frozen=True)
class PreparedCache:
    key: str
    lineage: str  # shared by the caches that differ only in the binary of one named build
    binary_sha256: str
    seeded_from: str | None = None  # the binary that first built it, if that was another

    @classmethod
    def of(
        cls,
        arm: ArmRecord,
        sandbox: SandboxKind,
        corpora: Mapping[str, tuple[Path, str]],
        *,
        for_trials: bool = False,
    ) -> Self:
        """`corpora` has each one's root and fingerprint.

        An agent can read its cache, so it never gets one that was built within reach of `.git`.
        """
        # An index holds its root's path, which only a container keeps the same.
        members = {
            name: (str(root) if sandbox == "local" else None, fingerprint)
            for name, (root, fingerprint) in corpora.items()
        }
        embedder = (arm.provider, arm.models["model_dir"]) if arm.semantic else None
        shared = (members, embedder, arm.runtime and arm.runtime.image_id, *["trials"] * for_trials)
        binary = arm.build.binary_sha256
        return cls(_digest(shared, binary), _digest(shared, arm.build.name), binary)

    @property
    def directory(self) -> Path:
        return cache_directory("prepared") / self.key

    def exists(self) -> bool:
        return self.directory.is_dir()

    def size_bytes(self) -> int:
        with _using(self.key):
            seen = (path.lstat() for path in every_path(self.directory))
            return sum(it.st_size for it in seen if stat.S_ISREG(it.st_mode))

    def unfinished(self) -> Self:
        """Where it is kept if its embedding is cut short. No pass is measured on that."""
        return replace(self, key=_digest(self.key, "unfinished"))

    def predecessor(self) -> Self | None:
        """The cache that this build last used with these corpora, under whichever binary."""
        try:
            previous = type(self)(**json.loads(self._lineage_file.read_text()))
        except (OSError, ValueError):
            return None
        return previous if previous.exists() else None

    def seeded_by(self, previous: Self) -> Self:
        """Apart from this one, so that a run without --reuse-cache never meets a mixed index."""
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
        with _using(self.lineage):
            self._lineage_file.write_text(json.dumps(vars(self)))

    def being_made(self) -> AbstractContextManager[None]:
        """Held from asking whether it exists until it does, so that two runs make it once."""
        return taking_turns(f"preparing-{self.key}", "make the same index")

    def store(self, cache: Path) -> None:
        with _using(self.key), staged_directory(self.directory) as staging:
            _copy(cache, staging)
            _remove_whole(self.directory)  # only now, so that a failed copy loses nothing

    def copy_to(self, cache: Path) -> None:
        with _using(self.key):
            _copy(self.directory, cache)

    def discard(self) -> None:
        with _using(self.key):
            _remove_whole(self.directory)

    @property
    def _lineage_file(self) -> Path:
        return cache_directory("prepared") / f"{self.lineage}.latest"


def _using(name: str) -> AbstractContextManager[None]:
    return taking_turns(f"prepared-{name}", "finish with a kept index")


def _remove_whole(directory: Path) -> None:
    """Renamed first, so that a kill cannot leave half of an index under its name."""
    if directory.exists():
        with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=directory.parent) as doomed:
            directory.rename(Path(doomed, "old"))


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _copy(source: Path, destination: Path) -> None:
    shutil.copytree(
        source,
        destination,
        symlinks=True,
        ignore=_sockets_and_pipes,
        dirs_exist_ok=True,
        copy_function=shutil.copyfile,
    )


def _sockets_and_pipes(directory: str, names: list[str]) -> list[str]:
    modes = {name: os.lstat(os.path.join(directory, name)).st_mode for name in names}
    return [name for name, mode in modes.items() if stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode)]
