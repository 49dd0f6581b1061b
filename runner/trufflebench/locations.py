"""Where trufflebench keeps its cache, and where the files that ship with it are."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

CACHE_VARIABLE = "TRUFFLEBENCH_CACHE"


def cache_directory(area: str) -> Path:
    """One area of the user's cache, created if need be."""
    root = os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("trufflebench")
    directory = Path(root).expanduser().resolve() / area
    directory.mkdir(parents=True, exist_ok=True)
    return directory


@contextmanager
def staged_directory(destination: Path) -> Iterator[Path]:
    """Yield a directory to fill, which then appears at `destination` whole or not at all.

    Cache entries are named by content, so if another run gets there first its copy is kept.
    """
    staging = Path(tempfile.mkdtemp(prefix=".staging-", dir=destination.parent))
    try:
        yield staging
        staging.chmod(0o755)
        try:
            staging.rename(destination)
        except OSError:
            if not destination.is_dir():
                raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def bundled_file(relative: str) -> Path:
    """A file of the repository, by its path from the root, in a wheel or a checkout alike."""
    package = Path(__file__).resolve().parent
    in_wheel = package / "_bundled" / relative
    return in_wheel if in_wheel.exists() else package.parents[1] / relative
