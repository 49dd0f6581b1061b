"""Snapshots: a directory's files at one moment, copied into the cache where nobody edits them.

A snapshot shares its unchanged files with the one before it, by hard links. What each file of the
origin held is noted with its times, so an unchanged origin is recognized without being read.
"""

import hashlib
import json
import os
import stat
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from trufflebench.sources import cache_entries
from trufflebench.sources.cache_holds import hold, if_unused
from trufflebench.sources.contents import Content, digest_of, read_content
from trufflebench.sources.tree import link_or_copy
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory, cache_root, taking_turns
from trufflebench.support.staging import write_whole

KEPT_FOR_EACH_ORIGIN = 3
KEPT_DAYS = 30

_TRIES = 3
_MOST_THREADS = 4
# A file that is written again within one tick of the file system's clock keeps its times.
_CLOCK_TICK_NS = 2 * 10**9
# In the local sandbox a subject prints these names, and they cost it tokens.
_ORIGIN_DIGITS, _DIGEST_DIGITS = 8, 12

_Version = list[int]  # a file's inode, size and times


@dataclass(frozen=True)
class Snapshot:
    root: Path
    digest: str  # covers every file in it
    contents: Mapping[str, Content] = field(default_factory=dict)  # where they are known


class SnapshotStore:
    """The snapshots of one directory, their origin. Each name for it has a store of its own."""

    def __init__(self, root: Path, name: str) -> None:
        self.root = root
        # Each commit is exported to a folder of its own, but they are one corpus.
        areas = [cache_root() / it for it in ("exports", "archives")]
        family = next(filter(root.is_relative_to, areas), root)
        self._is_edited = family == root  # of a folder that is edited, only a few are kept
        self._key = _short_hash((str(family), name))

    def place_of(self, digest: str) -> Path:
        return cache_directory("snapshots") / f"{self._key}{digest[:_DIGEST_DIGITS]}"

    def find(self, digest: str) -> Snapshot | None:
        """A snapshot that is found is held, so it stays in the cache."""
        hold(place := self.place_of(digest))
        cache_entries.note_use(place)
        return Snapshot(place, digest) if cache_entries.is_intact(place) else None

    def take(self, paths: Sequence[str], *, follow_links: bool = False) -> Snapshot:
        """Copy these files, except any that is gone or is a link that leaves the origin."""
        try:
            with taking_turns(f"snapshot-{self._key}", f"copy {self.root}"):
                for _ in range(_TRIES):
                    if snapshot := self._try_to_take(paths, follow_links):
                        if self._is_edited:
                            _remove_old_snapshots(self._key)
                        return snapshot
        except OSError as error:
            is_ours = error.filename is None or not Path(error.filename).is_relative_to(self.root)
            fix = (
                "Check the cache's disk; TRUFFLEBENCH_CACHE moves it."
                if is_ours
                else "Run as its owner or a member of its group, or move it away."
            )
            raise InputError(
                f"{error.filename or self.root} cannot be copied ({error.strerror}). {fix}"
            ) from error
        raise InputError(f"{self.root} kept changing while it was copied. Try again.")

    def _try_to_take(self, paths: Sequence[str], follow_links: bool) -> Snapshot | None:
        began = time.time_ns()
        seen = self._look_at(paths, follow_links)
        versions = {path: _version(it) for path, it in seen.items()}
        last_versions, last = self._last()
        contents = {
            path: last.contents[path]
            for path, version in versions.items()
            if last and last_versions.get(path) == version
        }
        if last and len(contents) == len(seen) == len(last.contents):
            return last
        with cache_entries.draft_beside(self.place_of("")) as draft:
            try:
                contents = self._fill(draft, seen, contents, last)
            except FileNotFoundError:
                return None
            if versions != {k: _version(v) for k, v in self._look_at(paths, follow_links).items()}:
                return None
            digest = digest_of(contents)
            if not self.find(digest):
                cache_entries.publish(draft, self.place_of(digest), digest)
        notes = {
            path: (contents[path], version if began - version[-1] > _CLOCK_TICK_NS else None)
            for path, version in versions.items()
        }
        write_whole(self._notes_file, json.dumps([digest, notes]).encode())
        return Snapshot(self.place_of(digest), digest, contents)

    @property
    def _notes_file(self) -> Path:
        return cache_directory("snapshots") / f"{self._key}.latest"

    def _last(self) -> tuple[dict[str, _Version | None], Snapshot | None]:
        with suppress(OSError, ValueError, TypeError):
            digest, notes = json.loads(self._notes_file.read_bytes())
            if self.find(digest):
                contents = {path: Content(*content) for path, (content, _) in notes.items()}
                versions = {path: version for path, (_, version) in notes.items()}
                return versions, Snapshot(self.place_of(digest), digest, contents)
        return {}, None

    def _look_at(self, paths: Sequence[str], follow_links: bool) -> dict[str, os.stat_result]:
        @cache  # git still lists a file after its folder has been replaced by a link
        def is_real(folder: str) -> bool:
            parent = folder.rpartition("/")[0]
            return not folder or (is_real(parent) and not os.path.islink(f"{root}/{folder}"))

        root, seen = str(self.root), {}
        for path in paths:
            try:
                it = os.stat(f"{root}/{path}", follow_symlinks=follow_links)
            except (FileNotFoundError, NotADirectoryError):
                continue
            is_wanted = stat.S_ISREG(it.st_mode) or (
                stat.S_ISLNK(it.st_mode) and self._link_target(path)
            )
            if is_wanted and (follow_links or is_real(path.rpartition("/")[0])):
                seen[path] = it
        return seen

    def _link_target(self, link: str) -> str | None:
        """What a link's copy must point to, if its target lies in the origin too."""
        target = Path(os.path.realpath(self.root / link))
        is_inside = target.is_relative_to(self.root)
        return os.path.relpath(target, (self.root / link).parent) if is_inside else None

    def _fill(
        self,
        draft: Path,
        seen: Mapping[str, os.stat_result],
        unchanged: Mapping[str, Content],
        last: Snapshot | None,
    ) -> dict[str, Content]:
        for folder in _folders_of(seen):
            os.mkdir(f"{draft}/{folder}")
            os.chmod(f"{draft}/{folder}", 0o755)  # a sandbox's user need not be ours

        def bring(path: str) -> Content:
            copy = f"{draft}/{path}"
            if stat.S_ISLNK(seen[path].st_mode):
                os.symlink(self._link_target(path) or ".", copy)
                return read_content(copy, seen[path])
            source, before = f"{self.root}/{path}", last.contents.get(path) if last else None
            # Reading is cheaper than writing, and a file that has kept its size is mostly the same.
            is_like = before and before.size_bytes == seen[path].st_size
            if (
                last
                and is_like
                and (path in unchanged or read_content(source, seen[path]) == before)
            ):
                link_or_copy(f"{last.root}/{path}", copy)
                return last.contents[path]
            return _copy(source, seen[path], copy)

        paths, threads = list(seen), min(_MOST_THREADS, len(os.sched_getaffinity(0)))
        size = max(1, min(256, len(paths) // threads))
        batches = (paths[start : start + size] for start in range(0, len(paths), size))
        with ThreadPoolExecutor(threads) as pool:
            done = pool.map(lambda batch: [(path, bring(path)) for path in batch], batches)
            return dict(pair for batch in done for pair in batch)


def pin(snapshot: Path, run: Path) -> Path:
    """Until the returned file is removed, newer snapshots do not push this one out."""
    marker = snapshot.with_name(f"{snapshot.name}.{_short_hash(str(run.resolve()))}.pin")
    marker.touch()
    return marker


def _short_hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:_ORIGIN_DIGITS]


def _folders_of(paths: Iterable[str]) -> list[str]:
    """Every folder that these paths lie in, parents first."""
    parents = {path.rpartition("/")[0] for path in paths} - {""}
    return sorted({*parents, *_folders_of(parents)}) if parents else []


def _version(seen: os.stat_result) -> _Version:
    return [seen.st_ino, seen.st_size, seen.st_mtime_ns, seen.st_ctime_ns]


def _copy(source: str, seen: os.stat_result, destination: str) -> Content:
    def write(chunk: bytes) -> None:
        while chunk:
            chunk = chunk[os.write(copy, chunk) :]

    copy = os.open(destination, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400)
    try:
        os.fchmod(copy, 0o555 if seen.st_mode & stat.S_IXUSR else 0o444)
        return read_content(source, seen, write)
    finally:
        os.close(copy)


def _remove_old_snapshots(edited: str) -> None:
    """Remove every long-unused snapshot, and all but the last few of the origin `edited`."""
    oldest = time.time() - KEPT_DAYS * 24 * 3600
    used = {}
    for place in cache_directory("snapshots").glob("[0-9a-f]" * (_ORIGIN_DIGITS + _DIGEST_DIGITS)):
        used[place] = cache_entries.last_use(place)
    ranks: dict[str, int] = {}
    for place in sorted(used, key=used.__getitem__, reverse=True):
        origin = place.name[:_ORIGIN_DIGITS]
        ranks[origin] = ranks.get(origin, 0) + 1
        is_surplus = origin == edited and ranks[origin] > KEPT_FOR_EACH_ORIGIN
        if (is_surplus and not _pins_of(place)) or used[place] < oldest:
            with suppress(OSError):
                _remove_unless_in_use(place)
                if ranks[origin] == 1 and not place.exists():
                    place.with_name(f"{origin}.latest").unlink()


def _pins_of(place: Path) -> list[Path]:
    return list(place.parent.glob(f"{place.name}.*.pin"))


def _remove_unless_in_use(place: Path) -> None:
    with if_unused(place) as is_unused:
        if is_unused:
            cache_entries.discard(place)
            for marker in _pins_of(place):
                marker.unlink()
