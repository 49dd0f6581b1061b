"""The bound on the disk that exports, snapshots and kept indexes take in the cache."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from pydantic import ByteSize, TypeAdapter, ValidationError

from trufflebench.sources import cache_entries
from trufflebench.sources.cache_holds import if_unused
from trufflebench.support import progress
from trufflebench.support.documents import quoted
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory, cache_root, is_own_area
from trufflebench.support.sizes import GIB, in_largest_unit

LIMIT_VARIABLE = "TRUFFLEBENCH_CACHE_LIMIT"

_USUAL_LIMIT = 50 * GIB
_NAMES = {"exports": "[0-9a-f]{40}", "snapshots": "[0-9a-f]{20}", "prepared": "[0-9a-f]{32}"}
_SIZE = TypeAdapter(ByteSize)

_sizes: dict[tuple[str, int], int] = {}  # by path and inode, since a run trims for each snapshot
_told: set[Path] = set()  # the caches that were already reported as full


def stated_limit() -> int | None:
    written = os.environ.get(LIMIT_VARIABLE, "").strip()
    try:
        return int(_SIZE.validate_python(written)) if written else None
    except (ValidationError, OverflowError) as error:
        raise InputError(
            f"{LIMIT_VARIABLE}: {quoted(written)} is no size. Write it as '50GiB'."
        ) from error


def trim_cache() -> None:
    """Removes what was used longest ago until the rest fits, but nothing that is held or pinned.

    Exports go first, since a run uses their snapshots, and they are quick to make again.
    """
    sizes, pinned = _survey()
    used, limit = sum(sizes.values()), stated_limit()
    if limit is None:
        limit = min(_USUAL_LIMIT, (used + shutil.disk_usage(cache_root()).free) // 2)
    if used <= limit:
        return
    entries = [Path(it) for it in sizes if it not in pinned]
    entries.sort(key=lambda it: (it.parent.name != "exports", cache_entries.last_use(it)))
    for entry in entries:
        if used <= limit:
            return
        with suppress(OSError), if_unused(entry) as is_unused:
            if is_unused:
                cache_entries.discard(entry)
                used -= sizes[str(entry)]
                if entry.parent.name != "exports":
                    _tell_once(limit)


def _survey() -> tuple[dict[str, int], set[str]]:
    """Each entry's size by its path, and the paths of those that a stopped run has pinned."""
    sizes, pinned = {}, set()
    for area, names in _NAMES.items():
        with os.scandir(cache_directory(area)) as listing:
            found = list(listing) if is_own_area(area) else []
        is_entry = re.compile(names).fullmatch
        for it in found:
            if it.name.endswith(".pin"):
                pinned.add(it.path.rsplit(".", 2)[0])
            elif is_entry(it.name):
                with suppress(OSError):  # another run has just removed it
                    if (known := (it.path, it.inode())) not in _sizes:
                        _sizes[known] = cache_entries.size_on_disk(Path(it.path))
                    sizes[it.path] = _sizes[known]
    return sizes, pinned


def _tell_once(limit: int) -> None:
    if cache_root() not in _told:
        _told.add(cache_root())
        progress.log.info(
            "The cache's snapshots and indexes have reached %s, so the oldest are removed; "
            "%s sets that limit",
            *(in_largest_unit(limit), LIMIT_VARIABLE),
        )
