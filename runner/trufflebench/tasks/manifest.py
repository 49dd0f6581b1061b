"""Reading a manifest of either version."""

import hashlib
from pathlib import Path

from trufflebench.record.run import MANIFEST_FILE, RunRecord, read_run_record
from trufflebench.support.documents import parse_json, read_bytes, repeated
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.saved import check_size, check_values
from trufflebench.tasks.task import Manifest
from trufflebench.tasks.version_1 import read_version_1
from trufflebench.tasks.version_2 import read_version_2

_MOST_BYTES = 64 << 20
_MOST_VALUES = 1_000_000  # a task has about 25


def read_manifest_bytes(path: Path) -> bytes:
    """For a manifest that the user names. A run's own copy is read whatever its size."""
    if path.suffix.lower() == ".toml":
        raise InputError(f"{path} is TOML, not a manifest. Name the one that `tasks freeze` wrote.")
    content = read_bytes(path, _MOST_BYTES)
    check_limits(path, content)
    return content


def check_limits(path: Path, content: bytes) -> None:
    check_size(path, len(content), _MOST_BYTES)
    check_values(path, content, _MOST_VALUES)


def load_manifest(
    path: Path, content: bytes, problems: Problems, version: int | None = None
) -> Manifest | None:
    """The valid part of a manifest. It is the whole only if `problems` gained nothing."""
    data = parse_json(path, content)
    stated = data.get("schema_version") if isinstance(data, dict) else None
    if version and stated in (1, 2) and stated != version:
        problems.add(
            path, "schema_version", f"is {stated}, but this needs a version-{version} manifest."
        )
        return None
    read = read_version_1 if (version or stated) == 1 else read_version_2
    manifest = read(path, data, problems)
    for name in repeated(task.id for task in manifest.tasks) if manifest else ():
        problems.add(path, "tasks", f"the id {name!r} is used twice. Rename one.")
    return manifest


def whole_manifest(path: Path, content: bytes, version: int | None = None) -> Manifest:
    problems = Problems()
    manifest = load_manifest(path, content, problems, version)
    if manifest is None or problems.found:
        raise problems.as_error()
    return manifest


def load_run(directory: Path) -> tuple[RunRecord, Manifest]:
    """A run's record, and the manifest that it ran."""
    run, path = read_run_record(directory), directory / MANIFEST_FILE
    content = read_bytes(path)
    if hashlib.sha256(content).hexdigest() != run.manifest_sha256:
        raise InputError(
            f"{path}: is not the manifest that was run. Restore it from {run.manifest_path}."
        )
    return run, whole_manifest(path, content).pinned(run.label_hashes, run.label_spellings)
