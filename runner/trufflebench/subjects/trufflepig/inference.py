"""An arm's inference settings, from its config: the provider, then cards, models and runtime."""

import hashlib
import importlib.util
import os
from functools import cache
from pathlib import Path

from trufflebench.builds.images import CUDNN_LIBRARY, ONNXRUNTIME_LIBRARY
from trufflebench.execution.selection import Selection
from trufflebench.record.gpu import GpuHost
from trufflebench.sources.downloads import sha256_of
from trufflebench.sources.models import Model, obtain_model, snapshot_of_model, verify_folder
from trufflebench.sources.tree import every_path
from trufflebench.subjects.options import ArmConfig
from trufflebench.subjects.trufflepig.inference_file import InferenceSettings, load_inference
from trufflebench.subjects.trufflepig.models import BASELINE_MODEL, EMBEDDER, RERANKER
from trufflebench.support.errors import InputError
from trufflebench.support.fields import expand_variables, resolve_path
from trufflebench.telemetry.cards import select_card

PINNED_MODELS = {"embedder": EMBEDDER, "reranker": RERANKER, "baseline": BASELINE_MODEL}

_MODEL_KEYS = ("model_dir", "rerank_model_dir")
_LIBRARY_KEYS = ("runtime_library", "cuda_preload_library")


def stated_settings(arm: ArmConfig, config_path: Path) -> InferenceSettings | None:
    """What the config and the operator's own file say, with nothing asked of the host yet."""
    if not arm.inference:
        return InferenceSettings(provider=arm.provider) if arm.provider else None
    path = resolve_path(arm.inference, config_path)
    settings = load_inference(path)
    if arm.provider not in (None, settings.provider):
        raise InputError(
            f"{path}: provider: is {settings.provider!r}, but the arm's is {arm.provider!r}. "
            "Make them agree."
        )
    if settings.provider == "cpu" and (arm.gpu or arm.rerank_gpu):
        raise InputError(f'{path}: provider: is "cpu", but the arm names a GPU. Keep one of them.')
    # Left in, these would load the reranker, and its memory would count against this arm.
    changes: dict[str, str | None] = {"rerank_model_dir": None}
    if not arm.rerank or settings.provider == "cpu":
        changes["rerank_gpu_uuid"] = None
    if settings.provider == "cpu":
        changes["gpu_uuid"] = None
    for key in ("model_dir", "rerank_model_dir") if arm.rerank else ("model_dir",):
        folder = getattr(settings, key) and resolve_path(getattr(settings, key), path)
        if not folder or not folder.is_dir():
            fault = f"{folder} is not a directory" if folder else "is missing"
            raise InputError(f"{path}: {key}: {fault}. Name the model's folder there.")
        changes[key] = str(folder)
    return settings.model_copy(update=changes)


def with_cards(
    settings: InferenceSettings, arm: ArmConfig, host: GpuHost, *, pinned_runtime: bool
) -> InferenceSettings:
    """Real UUIDs, since NVML and CUDA may number the cards differently."""

    def uuid_of(wanted: str | None) -> str:
        return select_card(host, wanted, pinned_runtime=pinned_runtime).uuid

    first = expand_variables(arm.gpu or "") or settings.gpu_uuid
    second = expand_variables(arm.rerank_gpu or "") or settings.rerank_gpu_uuid
    return settings.model_copy(
        update={"gpu_uuid": uuid_of(first), "rerank_gpu_uuid": uuid_of(second) if second else None}
    )


def models_needed(selection: Selection, arm: ArmConfig) -> dict[str, str]:
    """For each key of the settings that a pinned model fills, that model's name."""
    if arm.inference or not arm.has_lanes or arm.build not in selection.builds:
        return {}
    is_baseline = selection.builds[arm.build].baseline is not None
    needed = {"model_dir": "baseline" if is_baseline else "embedder"}
    if arm.rerank:
        needed["rerank_model_dir"] = "baseline" if is_baseline else "reranker"
    return needed


def all_models_needed(selection: Selection) -> list[str]:
    needs = (models_needed(selection, arm) for arm in selection.arms.values())
    return sorted({name for need in needs for name in need.values()})


def model_folder(selection: Selection, name: str) -> Path | None:
    written = getattr(selection.config.models, name)
    return resolve_path(written, selection.path) if expand_variables(written) else None


def check_model_folders(selection: Selection) -> None:
    """Those that the config names, which needs no download."""
    for name in all_models_needed(selection):
        with selection.problems.blaming(selection.path, f"models.{name}"):
            if folder := model_folder(selection, name):
                verify_folder(PINNED_MODELS[name], folder)


def with_models(
    settings: InferenceSettings, selection: Selection, arm: ArmConfig
) -> InferenceSettings:
    """Each folder becomes one in the cache, where nothing replaces a file in mid-run."""
    folders = {}
    for key, name in models_needed(selection, arm).items():
        with selection.problems.blaming(selection.path, f"models.{name}"):
            folders[key] = str(_obtain_once(PINNED_MODELS[name], model_folder(selection, name)))
    for key in _MODEL_KEYS:
        if own := getattr(settings, key):
            with selection.problems.blaming(selection.path, f"{arm.inference}: {key}"):
                folders[key] = str(snapshot_of_model(Path(own)))
    selection.problems.raise_if_any()
    return settings.model_copy(update=folders)


def with_image_runtime(settings: InferenceSettings) -> InferenceSettings:
    """The image's libraries take the place of any that the operator's file names on the host."""
    return settings.model_copy(
        update={
            "runtime_library": str(ONNXRUNTIME_LIBRARY),
            "cuda_preload_library": str(CUDNN_LIBRARY) if settings.provider == "cuda" else None,
        }
    )


def with_host_runtime(settings: InferenceSettings) -> InferenceSettings:
    cuda = settings.provider == "cuda"
    library = settings.runtime_library or _installed("onnxruntime", "capi/libonnxruntime.so*")
    if library is None:
        raise InputError(
            "the local sandbox needs ONNX Runtime on the host. "
            f"Run `pip install 'trufflebench[{'cuda' if cuda else 'semantic'}]'`."
        )
    preload = settings.cuda_preload_library or _installed("nvidia", "cudnn/lib/libcudnn.so.9")
    return settings.model_copy(
        update={"runtime_library": library, "cuda_preload_library": preload if cuda else None}
    )


def model_hashes(settings: InferenceSettings | None) -> dict[str, str]:
    folders = {key: getattr(settings, key, None) for key in _MODEL_KEYS}
    return {key: _folder_sha256(Path(folder)) for key, folder in folders.items() if folder}


def other_settings(settings: InferenceSettings, *, on_host: bool) -> dict[str, int | str]:
    """What an arm's record does not already hold. An image's ID stands for its libraries."""
    others = settings.model_dump(include={"arena_bytes", "idle_unload_seconds"}, exclude_none=True)
    if on_host:
        libraries = settings.model_dump(include=set(_LIBRARY_KEYS), exclude_none=True)
        for key, library in libraries.items():
            others[key] = library
            if os.path.isfile(library):  # otherwise the loader finds it by its name
                others[f"{key}_sha256"] = _sha256_once(Path(library), os.stat(library).st_ctime_ns)
        if search_path := os.environ.get("LD_LIBRARY_PATH"):
            others["LD_LIBRARY_PATH"] = search_path
    return others


@cache  # each call reads gigabytes, and several arms share a model
def _obtain_once(model: Model, folder: Path | None) -> Path:
    return obtain_model(model, folder)


def _folder_sha256(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(every_path(folder)):
        relative = path.relative_to(folder)
        if path.is_file() and not relative.parts[0].startswith("."):  # a download's draft
            seen = path.stat()
            digest.update(bytes(relative) + b"\0" + _sha256_once(path, seen.st_ctime_ns).encode())
    return digest.hexdigest()


@cache
def _sha256_once(path: Path, version: int) -> str:
    try:
        return sha256_of(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check its mode.") from error


def _installed(package: str, pattern: str) -> str | None:
    spec = importlib.util.find_spec(package)
    directories = (spec and spec.submodule_search_locations) or ()
    return next(
        (str(it) for directory in directories for it in Path(directory).glob(pattern)), None
    )
