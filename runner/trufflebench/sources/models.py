"""Models: fetched from Hugging Face or taken from a folder, and kept unchanged in the cache."""

import fnmatch
import hashlib
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator

from trufflebench.sources.cache_entries import kept_directory
from trufflebench.sources.downloads import (
    cause_of,
    check_sha256,
    sha256_of,
    without_credentials,
)
from trufflebench.sources.no_proxy import no_proxy_variables
from trufflebench.sources.snapshots import SnapshotStore
from trufflebench.sources.static_model import SOURCE_FILES, make_static
from trufflebench.sources.tree import every_path, make_world_readable, stats_below
from trufflebench.support import progress
from trufflebench.support.environment import changed_environment
from trufflebench.support.errors import InputError
from trufflebench.support.fields import Table, Text
from trufflebench.support.locations import cache_directory, taking_turns
from trufflebench.support.previews import stop_any_preview
from trufflebench.support.sizes import mebibytes
from trufflebench.support.staging import staged_file

HUB_VARIABLE = "HF_ENDPOINT"

_FILES, _COMMIT = "files", "commit"  # what the cache holds of a HubModel
_MOST_LISTED = 20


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


def _check_repository(name: str) -> str:
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name, re.ASCII):
        raise ValueError(f"{name!r} is not a repository of the hub. Write it as 'owner/name'.")
    return name


class HubModel(Table):
    """A tool's model, as a config or a recipe names it."""

    repository: Annotated[Text, AfterValidator(_check_repository)]
    revision: Text = "main"
    files: list[Text] | None = None  # globs, in which * also matches a slash; by default, all
    convert: Literal["model2vec"] | None = None  # keeps only its word embeddings, in that format

    @property
    def patterns(self) -> list[str]:
        return sorted({*(self.files or ()), *(SOURCE_FILES if self.convert else ())}) or ["*"]


def obtain_hub_model(model: HubModel) -> tuple[Path, str]:
    """A folder of the cache with its files, and the commit that its revision meant when fetched."""
    request = repr((model.repository, model.revision, model.patterns, model.convert))
    entry = cache_directory("models") / f"hub-{hashlib.sha256(request.encode()).hexdigest()}"
    kept_directory(entry, partial(_download_hub_model, model), f"fetch {model.repository}")
    return entry / _FILES, (entry / _COMMIT).read_text()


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
        progress.needed_for(f"the model {model.repository}"),
    ):
        for file in model.files:
            path = directory / file.path
            if _fault(path, file):
                stop_any_preview()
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


def folder_sha256(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(every_path(folder)):
        relative = path.relative_to(folder)
        if path.is_file() and not relative.parts[0].startswith("."):  # skip unfinished downloads
            seen = path.stat()
            digest.update(bytes(relative) + b"\0" + sha256_once(path, seen.st_ctime_ns).encode())
    return digest.hexdigest()


@cache
def sha256_once(path: Path, version: int) -> str:
    try:
        return sha256_of(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check its mode.") from error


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

    with (
        progress.download(f"Downloading {file.path} ({mebibytes(file.size_bytes)})") as step,
        _reaching_hub(model.repository, f"/{file.path}", "Check the network.") as endpoint,
    ):
        step.detail = partial(_downloaded_so_far, destination.parent)
        fetched = hub.hf_hub_download(
            model.repository,
            file.path,
            revision=model.revision,
            endpoint=endpoint,
            local_dir=destination.parent,
            token=False,  # the pinned models are public, so a stored login is never sent
            force_download=True,  # otherwise it retries an unreachable hub before failing
        )
    os.replace(fetched, destination)
    origin = f"{without_credentials(endpoint)}/{model.repository}/{file.path}"
    check_sha256(destination, file.sha256, origin)


def _download_hub_model(model: HubModel, entry: Path) -> None:
    stop_any_preview()
    import huggingface_hub as hub

    folder = entry / _FILES
    advice = "Check its name and revision, that it is public, and the network."
    with (
        progress.download(f"Downloading {model.repository}") as step,
        _reaching_hub(model.repository, f" at {model.revision}", advice) as endpoint,
    ):
        step.detail = partial(_downloaded_so_far, entry)
        api = hub.HfApi(endpoint, token=False)
        listing = api.model_info(model.repository, revision=model.revision)
        names = [file.rfilename for file in listing.siblings or ()]
        for name in _chosen_files(model, names):
            api.hf_hub_download(
                model.repository, name, revision=listing.sha, local_dir=folder, token=False
            )
    shutil.rmtree(folder / ".cache/huggingface")  # the library's notes, with times in them
    with suppress(OSError):  # the model has such a folder itself
        (folder / ".cache").rmdir()
    if model.convert:
        make_static(folder, model.repository)
    (entry / _COMMIT).write_text(str(listing.sha))
    make_world_readable(entry)


def _chosen_files(model: HubModel, names: list[str]) -> list[str]:
    chosen = set()
    for pattern in model.patterns:
        if not (matches := fnmatch.filter(names, pattern)):
            raise InputError(
                f"{model.repository} has no file that matches {pattern!r} at {model.revision}. "
                f"Correct `files`. It has: {', '.join(names[:_MOST_LISTED]) or 'none'}."
            )
        chosen.update(matches)
    return sorted(chosen)


@contextmanager
def _reaching_hub(repository: str, part: str, advice: str) -> Iterator[str]:
    """Yield the hub's address. The block sends no usage report, and its failure shows no login."""
    import huggingface_hub as hub
    from huggingface_hub import constants
    from huggingface_hub.utils.tqdm import disable_progress_bars

    constants.HF_HUB_DISABLE_TELEMETRY = True
    constants.HF_HUB_DISABLE_XET = True  # that client writes logs and chunks outside our cache
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)  # it would print a URL's login
    endpoint = (os.environ.get(HUB_VARIABLE) or constants.ENDPOINT).rstrip("/")
    variables = no_proxy_variables(os.environ, [endpoint])
    if bundle := os.environ.get("REQUESTS_CA_BUNDLE"):  # which every other download obeys
        variables["SSL_CERT_FILE"] = bundle
    with changed_environment(variables), disable_progress_bars():
        try:
            yield endpoint
        except InputError:
            raise
        except Exception as error:  # its own errors, and those of its HTTP library
            if isinstance(error, OSError) and error.errno:  # the cache's disk, not the network
                raise
            raise InputError(
                f"cannot download {without_credentials(endpoint)}/{repository}{part} "
                f"({cause_of(error.__cause__ or error)}). {advice} Or set {HUB_VARIABLE} to a "
                f"mirror, or name a folder that holds {repository}."
            ) from error
        finally:
            hub.close_session()  # the session keeps the proxy variables that it was made with


def _downloaded_so_far(folder: Path) -> str:
    with suppress(OSError):  # the file was renamed meanwhile
        return mebibytes(sum(seen.st_size for _, seen in stats_below(folder)))
    return ""
