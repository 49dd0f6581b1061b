"""The pinned models: fetched from Hugging Face or taken from a folder, and always verified."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from trufflebench.sources.downloads import download, sha256_of
from trufflebench.sources.snapshots import SnapshotStore
from trufflebench.sources.tree import make_world_readable
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory, taking_turns

HUB_VARIABLE = "HF_ENDPOINT"
DRAFT_FILE = ".draft"

_DEFAULT_HUB = "https://huggingface.co"


@dataclass(frozen=True)
class ModelFile:
    path: str  # relative to the model's folder
    size_bytes: int
    sha256: str


@dataclass(frozen=True)
class Model:
    repository: str
    revision: str
    files: tuple[ModelFile, ...]


def obtain_model(model: Model, folder: Path | None = None) -> Path:
    """A directory of the cache with the model's verified files, from the hub or from `folder`."""
    if folder is None:
        return _fill_cache(model, lambda file, to: shutil.move(_download(model, file), to))
    return _fill_cache(model, partial(_copy_verified, model, folder))


def snapshot_of_model(folder: Path) -> Path:
    """For a model that is not pinned. Links are followed, as all of a hub's cache is links."""
    paths = []
    for directory, folders, files in os.walk(folder, followlinks=True):
        if directory == str(folder):  # .git, or a hub's .cache
            folders[:], files = ([it for it in own if it[0] != "."] for own in (folders, files))
        paths += [os.path.relpath(os.path.join(directory, name), folder) for name in files]
    with progress.step(f"Reading {folder}"):
        return SnapshotStore(folder, "model").take(paths, follow_links=True).root


def is_cached(model: Model) -> bool:
    """Whether its files are there at their full sizes. Only `obtain_model` reads and hashes."""
    directory = _cached_directory(model)
    return all(_has_size(directory / file.path, file.size_bytes) for file in model.files)


def _cached_directory(model: Model) -> Path:
    return cache_directory("models") / f"{model.repository.replace('/', '--')}--{model.revision}"


def _has_size(path: Path, size_bytes: int) -> bool:
    return os.path.isfile(path) and path.stat().st_size == size_bytes


def _fill_cache(model: Model, bring: Callable[[ModelFile, Path], object]) -> Path:
    """Bring in the files that are missing or damaged. Each appears whole or not at all."""
    directory = _cached_directory(model)
    draft = directory / DRAFT_FILE
    with (
        taking_turns(directory.name, f"fetch {model.repository}"),
        progress.step(f"Checking {model.repository}"),
    ):
        for file in model.files:
            path = directory / file.path
            if _fault(path, file):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.unlink(missing_ok=True)  # left by a run that was killed
                bring(file, draft)
                draft.replace(path)
        make_world_readable(directory)
    return directory


def _download(model: Model, file: ModelFile) -> Path:
    hub = (os.environ.get(HUB_VARIABLE) or _DEFAULT_HUB).rstrip("/")
    url = f"{hub}/{model.repository}/resolve/{model.revision}/{file.path}"
    try:
        return download(url, file.sha256)
    except InputError as error:
        raise InputError(
            f"{error} Or set {HUB_VARIABLE} to a mirror, or name a folder that holds "
            f"{model.repository}."
        ) from error


def verify_folder(model: Model, folder: Path) -> None:
    fix = f"`hf download {model.repository} --revision {model.revision} --local-dir {folder}`"
    if not os.path.isdir(folder):
        raise InputError(f"{folder} is not a directory. Correct the path, or fill it with {fix}.")
    with progress.step(f"Checking {folder}"):
        problems = [
            f"{folder / file.path} {fault}; expected SHA-256 {file.sha256}. Get it with {fix}."
            for file in model.files
            if (fault := _fault(folder / file.path, file))
        ]
    if problems:
        raise InputError(*problems)


def _fault(path: Path, file: ModelFile) -> str | None:
    """How the file at `path` differs from the pinned one, if it does."""
    if not os.path.isfile(path):
        return "is missing"
    try:
        found = sha256_of(path)
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    return None if found == file.sha256 else f"has SHA-256 {found}"


def _copy_verified(model: Model, folder: Path, file: ModelFile, destination: Path) -> None:
    if os.path.isfile(folder / file.path):
        shutil.copyfile(folder / file.path, destination)
    if _fault(destination, file):
        verify_folder(model, folder)
        raise InputError(f"{folder / file.path} changed while it was copied. Try again.")
