"""The caller's own files, read as upstream's scripts and trufflepig read them."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from trufflebench.sources.vocabulary import VocabularyUnavailableError, vocabulary_directory
from trufflebench.subjects.trufflepig.options import Lanes
from trufflebench.support import progress
from trufflebench.support.documents import parse_json, parse_toml, read_bytes, suggest, validate
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.fields import OpenTable, Text
from trufflebench.support.locations import cache_directory, scratch_directory
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.labelled import LabelledFiles, unstated_hashes
from trufflebench.tasks.manifest import read_manifest_bytes, whole_manifest
from trufflebench.tasks.task import Task
from trufflebench.tasks.version_1 import SINGLE_ROOT


class _Member(OpenTable):
    path: Text


class _Semantic(OpenTable):
    enabled: bool = False
    rerank: bool = False


class _WorkspaceFile(OpenTable):
    """The binary reads this very file, and checks its other keys."""

    members: dict[Text, _Member] = Field(min_length=1)
    semantic: _Semantic = _Semantic()


@dataclass(frozen=True)
class CallersWorkspace:
    file: Path
    roots: dict[str, Path]
    lanes: Lanes  # those that are on unless a flag says otherwise
    home: str


@dataclass(frozen=True)
class FrozenTasks:
    """A version-1 manifest whose files were all as labelled when it was read."""

    tasks: list[Task]
    written: dict[str, Any]  # the JSON, which records echo
    roots: dict[str, Path]
    by_sha256: dict[str, bytes]


def canonical(path: Path | str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def located(program: str) -> str:
    """A path, as for upstream's scripts. A bare name that is no file here is looked for on PATH."""
    program = os.path.expanduser(program)
    here, installed = os.path.abspath(program), shutil.which(program)
    if not os.path.isfile(here):
        return os.path.abspath(installed or here)
    if installed and not os.path.samefile(here, installed):
        progress.log.warning("%s is taken to be %s, and not %s", program, here, installed)
    return here


def executable(program: str, option: str) -> str:
    path = located(program)
    if not (os.path.isfile(path) and os.access(path, os.X_OK)):
        raise InputError(f"{option}: {program} is no executable file. Check its path and its mode.")
    return path


def read_workspace(path: Path, root: Path | None) -> CallersWorkspace:
    file = canonical(path)
    if not file.exists():
        raise InputError(f"{path}: there is no such file. Name the workspace with --workspace.")
    written = validate(_WorkspaceFile, parse_toml(path, read_bytes(file)), path)
    roots = {
        name: canonical(file.parent / os.path.expanduser(member.path))
        for name, member in written.members.items()
    }
    homes = [name for name in roots if root is None or roots[name] == canonical(root)]
    if not homes:
        fix = suggest(str(root), map(str, roots.values()))
        raise InputError(f"--root: {root} is no member's root in {path}. {fix}")
    lanes = Lanes(written.semantic.enabled, written.semantic.rerank)
    return CallersWorkspace(file, roots, lanes, homes[0])


def read_frozen_tasks(path: Path, workspace: CallersWorkspace | None = None) -> FrozenTasks:
    """Every task is checked before the first runs."""
    content, problems = read_manifest_bytes(path), Problems()
    manifest = whole_manifest(path, content, version=1)
    if workspace and not manifest.corpora:
        roots = workspace.roots
    elif manifest.corpora and not workspace:
        root = canonical(path).parent / manifest.corpora[SINGLE_ROOT].root
        roots = {SINGLE_ROOT: canonical(root)}
    else:
        kind, command = ("one root", "navigation") if workspace else ("a workspace", "workspace")
        raise InputError(f"{path}: is a manifest of {kind}. Run it with {command}-replay.")
    for task in manifest.tasks:
        for member in (name for name in task.corpora if name not in roots):
            message = f"{member!r} is not in the workspace. {suggest(member, roots)}"
            problems.add(path, task.field, message)
    problems.raise_if_any()

    hashes = unstated_hashes(manifest.tasks, roots)
    tasks = [task.pinned(hashes) for task in manifest.tasks]
    labelled = LabelledFiles(tasks, roots)
    first_with_fault = {labelled.stale.get(task.id): task for task in reversed(tasks)}
    for fault, task in first_with_fault.items():
        if fault:
            problems.add(path, task.field, f"{fault}. Restore the file, or label it again.")
    problems.raise_if_any()
    return FrozenTasks(tasks, parse_json(path, content), roots, labelled.by_sha256)


def required_tokenizer() -> Tokenizer:
    return Tokenizer(vocabulary_directory())


def optional_tokenizer() -> Tokenizer | None:
    try:
        return required_tokenizer()
    except VocabularyUnavailableError as error:
        progress.log.warning("tokens are not counted, as %s", error)
        return None


@contextmanager
def throwaway_cache() -> Iterator[str]:
    """Under TMPDIR, but like upstream's never under /tmp, which is often held in memory."""
    parent = canonical(os.environ.get("TMPDIR") or "/tmp")
    if parent.is_relative_to(canonical("/tmp")) or not parent.is_dir():
        parent = cache_directory("scratch")
    with scratch_directory(parent, "replay-") as directory:
        yield str(directory)


def changed_in_mid_run(snapshot_error: str | None) -> str | None:
    return snapshot_error and f"{snapshot_error}. Restore the file, and run again."
