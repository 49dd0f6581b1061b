"""What a name on the command line stands for: a run's directory, `latest`, or RUN:ARM."""

from datetime import UTC, datetime
from pathlib import Path

from trufflebench.record.run import RUN_FILE
from trufflebench.runs.directory import default_parent
from trufflebench.support import progress
from trufflebench.support.documents import (
    parse_json,
    read_bytes,
)
from trufflebench.support.errors import InputError

LATEST = "latest"


def split_source(source: str, *, announces: bool = True) -> tuple[Path, str | None]:
    """RUN or RUN:ARM. A path that exists is taken whole, even with a colon in it."""
    written, _, arm = source.rpartition(":")
    if not (written and arm) or Path(source).expanduser().exists():
        written, arm = source, ""
    path = _locate(written)
    if not written or not path.exists():
        raise InputError(f"{written!r} does not exist. Name a run's directory, or {LATEST}.")
    if announces and is_latest(source, path):
        progress.log.info("%s is %s", LATEST, progress.printable(str(path)))
    return path, arm or None


def run_directory(source: str) -> Path:
    """For commands that take a whole run, and not RUN:ARM."""
    path, arm = split_source(source)
    if arm or not path.is_dir():
        raise InputError(f"{source}: is not a run's directory. Name a whole run, or {LATEST}.")
    return path


def is_latest(source: str, path: Path) -> bool:
    """Whether `path` is the run that `latest` stood for, and no folder of that name."""
    return LATEST in (source, source.rpartition(":")[0]) and path not in (
        Path(LATEST),
        Path(source),
    )


def _locate(written: str) -> Path:
    """A path, or `latest` for the newest run in results/."""
    path = Path(written).expanduser()
    if written != LATEST or path.exists():
        return path
    runs = [file.parent for file in default_parent().glob(f"*/{RUN_FILE}")]
    if not runs:
        raise InputError(
            f"{LATEST}: there is no run in {default_parent()}/. Name a run's directory."
        )
    return max(runs, key=lambda directory: (_started(directory / RUN_FILE), directory.name))


def _started(run_file: Path) -> datetime:
    try:
        started = parse_json(run_file, read_bytes(run_file))["started_at"]
        return datetime.fromisoformat(started).astimezone(UTC)
    except (InputError, LookupError, TypeError, ValueError):
        # A damaged run may still be the newest, and an older one must not stand in for it.
        return datetime.fromtimestamp(run_file.lstat().st_mtime, UTC)
