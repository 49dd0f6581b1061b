"""The pinned models: fetched from Hugging Face or taken from a folder, and always verified."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from trufflebench import progress
from trufflebench.errors import InputError
from trufflebench.locations import cache_directory
from trufflebench.locks import taking_turns
from trufflebench.sources.downloads import download, sha256_of
from trufflebench.sources.snapshots import Origin
from trufflebench.sources.tree import make_world_readable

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


EMBEDDER = Model(
    repository="jinaai/jina-embeddings-v2-base-code",
    revision="516f4baf13dec4ddddda8631e019b5737c8bc250",
    files=(
        ModelFile(
            "onnx/model.onnx",
            641_517_466,
            "63363fc178428b74620c6f3780cbc7191883fa5c7f84c0945c45eb5c4256733b",
        ),
        ModelFile(
            "tokenizer.json",
            2_561_316,
            "b01c78a902aa4facb2f47f95449f48e2f7bbfea5d2472ee2f6ce92323c6f86e5",
        ),
        ModelFile(
            "tokenizer_config.json",
            493,
            "f477aeb15ff9f78d3c1ddf2361d2b0b8b20cf55220f839f29a37f3a18efddd89",
        ),
        ModelFile(
            "special_tokens_map.json",
            280,
            "06e405a36dfe4b9604f484f6a1e619af1a7f7d09e34a8555eb0b77b66318067f",
        ),
        ModelFile(
            "config.json", 1_216, "e426aa684c7f9a95c5f020aa855faf93a24f065f5fad0c9e17b124670cabdea6"
        ),
    ),
)
RERANKER = Model(
    repository="rozgo/bge-reranker-v2-m3",
    revision="fbd57b17b4db111a9d16813bb08b4c804fac18e9",
    files=(
        ModelFile(
            "model.onnx",
            108_479,
            "3af844cd2de818a95d2b5de5893a336836312c8ade03f53b286ac6beae080321",
        ),
        ModelFile(
            "model.onnx.data",
            2_271_088_656,
            "84b66c787b9b98977a16d5c993a3959210a214c98fc3466da263c949c2068945",
        ),
        ModelFile(
            "tokenizer.json",
            17_082_900,
            "8bf8afbfd11306bd872018c53bfdf2e160a56f8edbcf49933324404791c148d3",
        ),
        ModelFile(
            "tokenizer_config.json",
            1_173,
            "7e4c1cc848840aeccdd763458c18dd525eb0f795c992e00ebe9c28554e7db2d4",
        ),
        ModelFile(
            "special_tokens_map.json",
            964,
            "8c785abebea9ae3257b61681b4e6fd8365ceafde980c21970d001e834cf10835",
        ),
        ModelFile(
            "config.json", 758, "835fe05211a0d1535b5cd2accb6d788ad142bdc507f8a8bd7287727915d9d61f"
        ),
    ),
)
BASELINE_MODEL = Model(
    repository="Xenova/all-MiniLM-L6-v2",
    revision="751bff37182d3f1213fa05d7196b954e230abad9",
    files=(
        ModelFile(
            "onnx/model.onnx",
            90_387_606,
            "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
        ),
        ModelFile(
            "tokenizer.json",
            711_661,
            "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
        ),
    ),
)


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
        return Origin(folder, "model").take(paths, follow_links=True).root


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
