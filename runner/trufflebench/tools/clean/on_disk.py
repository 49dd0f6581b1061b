"""What trufflebench made in the cache and the temporary directory. No link is followed."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from trufflebench.record.run import RUN_FILE, SUMMARY_FILE
from trufflebench.sources.tree import every_path
from trufflebench.support import locations
from trufflebench.support.staging import STAGING_PREFIX
from trufflebench.support.tokens import VOCABULARY_FILE
from trufflebench.tools.bisect.record import BISECTION_FILE
from trufflebench.tools.clean.items import CACHE_IN_USE, LIVE, Kind, Removable

_SHA256 = "[0-9a-f]{64}"
_RANDOM = "[a-z0-9_]{8}"  # as tempfile makes them
_STAGING = re.escape(STAGING_PREFIX) + _RANDOM
_MODEL = r"[\w.-]+--[\w.-]+--[0-9a-f]{40}"

# By area of the cache: the kind of its entries, and the names that trufflebench gives them.
_AREAS: dict[str, tuple[Kind, str]] = {
    "scratch": ("leftovers", f"(pass|replay)-{_RANDOM}"),
    "versions": ("leftovers", _STAGING),
    "prepared": ("indexes", r"[0-9a-f]{32}(\.latest)?"),
    "rehearsed": ("indexes", "[0-9a-f]{32}"),
    "snapshots": ("snapshots", r"[0-9a-f]{20}(\.[0-9a-f]{8}\.pin)?|[0-9a-f]{8}\.latest"),
    "archives": ("exports", rf"{_SHA256}(\.tree)?"),
    "exports": ("exports", f"[0-9a-f]{{40}}|{_SHA256}"),
    "worktrees": ("exports", _SHA256),  # release 0.1.0 kept copies of checkouts there
    "downloads": ("downloads", _SHA256),
    "git": ("downloads", "[0-9a-f]{24}"),
    "vocabulary": ("downloads", VOCABULARY_FILE),
    "models": ("models", f"{_MODEL}|hub-{_SHA256}"),
    "environments": ("binaries", _SHA256),
    "binaries": ("binaries", _SHA256),
    "compiled": ("binaries", _SHA256),
    "cargo": ("binaries", f"registry|dependencies-{_SHA256}"),
}
_RESULTS = {RUN_FILE, SUMMARY_FILE, BISECTION_FILE}
_COPIES = ("snapshots", "environments")  # a file there may have any name, and is only a copy


def in_cache(kinds: Collection[Kind], *, idle: bool) -> Iterator[Removable]:
    for area, (kind, names) in _AREAS.items():
        reason = None if idle else CACHE_IN_USE
        if not locations.is_own_area(area):
            reason = "trufflebench did not make the folder that it lies in"
        for path in _entries(locations.cache_root() / area):
            if re.fullmatch(_STAGING, path.name):
                yield _item("leftovers", path, reason)
            elif not re.fullmatch(names, path.name):
                continue
            elif area == "scratch" and (live := locations.is_scratch_live(path)) is not None:
                yield _item(kind, path, LIVE if live else None)
            elif kind in kinds:
                yield _item(kind, path, reason)


def in_temporary_directory() -> Iterator[Removable]:
    """A folder counts only if it has our mark, since other programs use names such as `tb-logs`."""
    parents = {Path(tempfile.gettempdir()).resolve(), locations.short_temporary_directory()}
    for path in (path for parent in sorted(parents) for path in _entries(parent)):
        has_our_name = path.name.startswith(("tb-", "replay-", "trufflebench-"))
        if has_our_name and (live := locations.is_scratch_live(path)) is not None:
            yield _item("leftovers", path, LIVE if live else None)


def _entries(directory: Path) -> list[Path]:
    if os.path.islink(directory) or not os.path.isdir(directory):
        return []
    return sorted(path for path in directory.iterdir() if not os.path.islink(path))


def _item(kind: Kind, path: Path, reason: str | None) -> Removable:
    try:
        size, objection = _survey(path)
    except OSError as error:  # a live run's files come and go
        size, objection = None, f"it cannot be read ({error.strerror})"
    return Removable(
        kind,
        "directory" if os.path.isdir(path) else "file",
        str(path),
        size,
        reason or objection,
        partial(_remove, path),
    )


def _survey(entry: Path) -> tuple[int, str | None]:
    """Its size, and any reason not to remove it."""
    size, objection = 0, None
    device = entry.parent.stat().st_dev
    if os.getuid() not in (0, entry.lstat().st_uid):
        objection = "it is another user's"
    for path in every_path(entry):
        status = path.lstat()
        size += status.st_size if stat.S_ISREG(status.st_mode) else 0
        if path.name in _RESULTS and entry.parent.name not in _COPIES:
            objection = f"it may hold results: {path}"
        elif stat.S_ISDIR(status.st_mode) and status.st_dev != device:
            return size, f"a file system is mounted at {path}"
    return size, objection


def _remove(entry: Path) -> None:
    if not stat.S_ISDIR(entry.lstat().st_mode):
        entry.unlink()
        return
    if locations.is_scratch_live(entry) is None:
        # Renamed first, so that a kill cannot leave half of an entry under its name.
        doomed = tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=entry.parent)
        entry = entry.rename(doomed)
    for path in every_path(entry):  # a subject or cargo may leave read-only directories
        if stat.S_ISDIR(path.lstat().st_mode) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
            path.chmod(0o700)
    for path in _entries(entry):  # the mark goes last, so that a second try still knows it
        if path.is_dir():
            shutil.rmtree(path)
    shutil.rmtree(entry)
