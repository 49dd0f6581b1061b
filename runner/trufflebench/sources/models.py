"""The pinned models: fetched from Hugging Face or taken from a folder, and always verified."""

import logging
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from trufflebench.sources.downloads import (
    cause_of,
    check_sha256,
    sha256_of,
    without_credentials,
)
from trufflebench.sources.no_proxy import no_proxy_variables
from trufflebench.sources.snapshots import SnapshotStore
from trufflebench.sources.tree import make_world_readable, stats_below
from trufflebench.support import progress
from trufflebench.support.environment import changed_environment
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory, taking_turns
from trufflebench.support.sizes import mebibytes
from trufflebench.support.staging import staged_file

HUB_VARIABLE = "HF_ENDPOINT"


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
    """A directory of the cache with the model's verified files, from the hub or from `folder`.

    Each file is hashed once: the copy in the cache, which is the one that arms read.
    """
    if folder and not _has_every_size(model, folder):
        verify_folder(model, folder)
    directory = _cached_directory(model)
    with (
        taking_turns(directory.name, f"fetch {model.repository}"),
        progress.step(f"Checking {model.repository}"),
    ):
        for file in model.files:
            path = directory / file.path
            if _fault(path, file):
                path.parent.mkdir(parents=True, exist_ok=True)
                with staged_file(path, directory.parent) as draft:
                    if folder:
                        _copy_verified(model, folder, file, draft)
                    else:
                        _download_verified(model, file, draft)
        make_world_readable(directory)
    return directory


def snapshot_of_model(folder: Path) -> Path:
    """For a model that is not pinned. Links are followed, because a hub's cache is made of them."""
    paths = []
    for directory, folders, files in os.walk(folder, followlinks=True):
        if directory == str(folder):  # .git, or a hub's .cache
            folders[:], files = ([it for it in own if it[0] != "."] for own in (folders, files))
        paths += [os.path.relpath(os.path.join(directory, name), folder) for name in files]
    with progress.step(f"Reading {folder}"):
        return SnapshotStore(folder, "model").take(paths, follow_links=True).root


def is_cached(model: Model) -> bool:
    """Whether its files are there at their full sizes. Only `obtain_model` reads and hashes."""
    return _has_every_size(model, _cached_directory(model))


def _cached_directory(model: Model) -> Path:
    return cache_directory("models") / f"{model.repository.replace('/', '--')}--{model.revision}"


def _has_every_size(model: Model, folder: Path) -> bool:
    sizes = {folder / file.path: file.size_bytes for file in model.files}
    return all(os.path.isfile(path) and path.stat().st_size == it for path, it in sizes.items())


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
    with suppress(PermissionError):  # `verify_folder` reports it
        shutil.copyfile(folder / file.path, destination)
    if _fault(destination, file):
        verify_folder(model, folder)
        raise InputError(f"{folder / file.path} changed while it was copied. Try again.")


def _download_verified(model: Model, file: ModelFile, destination: Path) -> None:
    import huggingface_hub as hub
    from huggingface_hub import constants
    from huggingface_hub.utils.tqdm import disable_progress_bars

    constants.HF_HUB_DISABLE_TELEMETRY = True
    constants.HF_HUB_DISABLE_XET = True  # that client writes logs and chunks outside our cache
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)  # it would print a URL's login
    endpoint = (os.environ.get(HUB_VARIABLE) or constants.ENDPOINT).rstrip("/")
    origin = f"{without_credentials(endpoint)}/{model.repository}/{file.path}"
    variables = no_proxy_variables(os.environ, [endpoint])
    if bundle := os.environ.get("REQUESTS_CA_BUNDLE"):  # which every other download obeys
        variables["SSL_CERT_FILE"] = bundle
    with (
        progress.step(f"Downloading {file.path} ({mebibytes(file.size_bytes)})") as step,
        changed_environment(variables),
        disable_progress_bars(),
    ):
        step.detail = partial(_downloaded_so_far, destination.parent)
        try:
            fetched = hub.hf_hub_download(
                model.repository,
                file.path,
                revision=model.revision,
                endpoint=endpoint,
                local_dir=destination.parent,
                token=False,  # the pinned models are public, so a stored login is never sent
                force_download=True,  # otherwise it retries an unreachable hub before failing
            )
        except Exception as error:  # its own errors, and those of its HTTP library
            if isinstance(error, OSError) and error.errno:  # the cache's disk, not the network
                raise
            raise InputError(
                f"cannot download {origin} ({cause_of(error.__cause__ or error)}). Check "
                f"the network. Or set {HUB_VARIABLE} to a mirror, or name a folder that holds "
                f"{model.repository}."
            ) from error
        finally:
            hub.close_session()  # the session keeps the proxy variables that it was made with
    os.replace(fetched, destination)
    check_sha256(destination, file.sha256, origin)


def _downloaded_so_far(folder: Path) -> str:
    with suppress(OSError):  # the file was renamed meanwhile
        return mebibytes(sum(seen.st_size for _, seen in stats_below(folder)))
    return ""
