"""Writing aside and then renaming, so that a crash or a full disk never leaves half of a file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

STAGING_PREFIX = ".staging-"


@contextmanager
def staging_directory(area: Path) -> Iterator[Path]:
    """A temporary directory in an area of the cache. If a kill leaves it, `clean` removes it."""
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=area) as path:
        yield Path(path)


@contextmanager
def staged_file(destination: Path, area: Path | None = None) -> Iterator[Path]:
    """Yield a path to write and check. If the block succeeds, that file becomes `destination`."""
    with staging_directory(area or destination.parent) as staging:
        yield staging / destination.name
        (staging / destination.name).replace(destination)


def write_whole(path: Path, content: bytes, *, durable: bool = False) -> None:
    """Replace a file that has one writer at a time. If `durable`, it outlasts a power cut."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()
