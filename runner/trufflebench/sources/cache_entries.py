"""Directories of the cache that are used only while they hold what they were made with.

Each entry has a checksum file, with a cheap stamp of its files and the hash of their contents.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from trufflebench.sources.cache_holds import hold
from trufflebench.sources.contents import cache_stamp, contents_of, digest_of
from trufflebench.sources.tree import stats_below
from trufflebench.support import progress
from trufflebench.support.locations import cache_directory, taking_turns
from trufflebench.support.staging import staging_directory, write_whole

_CHECKSUMS_AREA = "seals"  # its name in release 0.1.0, whose caches stay usable


def kept_directory(entry: Path, fill: Callable[[Path], object], work: str) -> Path:
    """`fill` is called if the entry is absent or was changed. Other runs wait for it."""
    hold(entry)
    if not is_intact(entry):
        with taking_turns(_name(entry), work):
            if not is_intact(entry):
                with draft_beside(entry) as draft:
                    fill(draft)
                    publish(draft, entry)
    note_use(entry)
    return entry


def stamp_of(entry: Path) -> str:
    """What `cache_stamp` gave when the entry was last found intact."""
    return _checksum_file(entry).read_text().split()[0]


def is_intact(entry: Path) -> bool:
    try:
        stamp, digest = _checksum_file(entry).read_text().split()
        if stamp == (now := cache_stamp(entry)):
            return True
        # A cache that was moved, or restored by a CI system, has other inodes and times.
        if digest != digest_of(contents_of(entry)):
            return False
    except (OSError, ValueError):
        return False
    with suppress(OSError):
        write_whole(_checksum_file(entry), f"{now} {digest}".encode())
    return True


@contextmanager
def draft_beside(entry: Path) -> Iterator[Path]:
    """An empty directory to fill and publish. It goes when the block ends, if it is still there."""
    with staging_directory(entry.parent) as staging:
        draft = staging / "new"
        draft.mkdir()
        draft.chmod(0o755)
        yield draft


def publish(draft: Path, entry: Path, digest: str | None = None) -> None:
    """Rename the draft to the entry. An old entry is removed with the draft's staging folder."""
    checksum = f"{cache_stamp(draft)} {digest or digest_of(contents_of(draft))}"
    with ExitStack() as undo:
        if entry.exists():
            if is_intact(entry):
                undo.callback(
                    write_whole, _checksum_file(entry), _checksum_file(entry).read_bytes()
                )
            elif _checksum_file(entry).exists():
                progress.log.warning("%s was changed in the cache, so it was made again", entry)
            undo.callback(entry.rename(draft.with_name("old")).rename, entry)
        _size_file(entry).unlink(missing_ok=True)
        write_whole(_checksum_file(entry), checksum.encode())
        draft.rename(entry)
        undo.pop_all()


def note_use(entry: Path) -> None:
    """It touches the checksum file, because a subject's daemon may be watching the entry itself."""
    with suppress(OSError):
        os.utime(_checksum_file(entry))


def last_use(entry: Path) -> float:
    with suppress(FileNotFoundError):
        return _checksum_file(entry).stat().st_mtime
    return 0


def size_on_disk(entry: Path) -> int:
    """A file that is hard-linked into two entries counts in both."""
    with suppress(OSError, ValueError):
        return int(_size_file(entry).read_text())
    size = 512 * (entry.stat().st_blocks + sum(it.st_blocks for _, it in stats_below(entry)))
    _size_file(entry).write_text(f"{size}\n")
    return size


def discard(entry: Path) -> None:
    """The entry is renamed first, so that a kill cannot leave half of it under its name."""
    if entry.exists():
        with draft_beside(entry) as doomed:
            entry.rename(doomed)
    _checksum_file(entry).unlink(missing_ok=True)
    _size_file(entry).unlink(missing_ok=True)


def _name(entry: Path) -> str:
    return f"{entry.parent.name}-{entry.name}"


def _checksum_file(entry: Path) -> Path:
    return cache_directory(_CHECKSUMS_AREA) / _name(entry)


def _size_file(entry: Path) -> Path:
    return _checksum_file(entry).with_name(f"{_name(entry)}.size")
