"""What an arm needs of the host: a provider, cards, models and a runtime."""

import importlib.util
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from trufflebench.builds.images import CUDNN_LIBRARY, ONNXRUNTIME_LIBRARY
from trufflebench.record.run import Provider
from trufflebench.sources.models import folder_sha256, sha256_once, snapshot_of_model
from trufflebench.subjects.options import BuildConfig
from trufflebench.subjects.trufflepig.config_files import InferenceSettings, load_inference
from trufflebench.subjects.trufflepig.options import TrufflepigArm
from trufflebench.support.errors import InputError
from trufflebench.support.fields import expand_variables, resolve_path

_MODEL_KEYS = ("model_dir", "rerank_model_dir")
_LIBRARY_KEYS = ("runtime_library", "cuda_preload_library")


class Inference:
    """The adapter's Requirements. A lexical arm has no settings, and needs nothing."""

    takes_budget = True

    def __init__(self, arm: TrufflepigArm, build: BuildConfig | None, config_path: Path) -> None:
        self._arm, self._settings = arm, _stated_settings(arm, config_path)
        self.provider = self._settings.provider if self._settings else None
        self.runtime = self.provider
        self.has_own_runtime = bool(self._settings and self._settings.runtime_library)
        self.checks_card = self.provider == "cuda" and not (build and build.baseline)
        self._model_names: dict[str, str] = {}  # by the key of the settings that each fills
        if build and self.provider:
            _check_lanes_are_built(arm, build, self.provider)
            if not arm.inference:
                names = ("baseline", "baseline") if build.baseline else ("embedder", "reranker")
                self._model_names = dict(zip(_MODEL_KEYS[: 1 + arm.rerank], names, strict=False))
        self.pinned_models: Sequence[str] = list(self._model_names.values())

    @property
    def gpus(self) -> list[str]:
        return self._settings.gpus if self._settings else []

    @property
    def model_folders(self) -> list[Path]:
        return list(self._folders().values())

    def choose_cards(self, uuid_of: Callable[[str | None], str]) -> None:
        """Cards are stored as UUIDs, since NVML and CUDA may number them differently."""
        assert self._settings
        first = expand_variables(self._arm.gpu or "") or self._settings.gpu_uuid
        second = expand_variables(self._arm.rerank_gpu or "") or self._settings.rerank_gpu_uuid
        self._update(gpu_uuid=uuid_of(first), rerank_gpu_uuid=uuid_of(second) if second else None)

    def use_bare_host(self) -> None:
        if (settings := self._settings) is None:
            return
        library = settings.runtime_library or _installed("onnxruntime", "capi/libonnxruntime.so*")
        if library is None:
            extra = "cuda" if self.provider == "cuda" else "semantic"
            raise InputError(
                "the local sandbox needs ONNX Runtime on the host. "
                f"Run `pip install 'trufflebench[{extra}]'`."
            )
        cudnn = settings.cuda_preload_library or _installed("nvidia", "cudnn/lib/libcudnn.so.9")
        self._use_libraries(library, cudnn)

    def use_image(self) -> None:
        """The image's libraries take the place of any that the user's file names on the host."""
        self._use_libraries(str(ONNXRUNTIME_LIBRARY), str(CUDNN_LIBRARY))

    def use_models(self, pinned: Mapping[str, Path]) -> None:
        """Points each model at a copy in the cache, whose files cannot change during a run."""
        folders = {key: str(pinned[name]) for key, name in self._model_names.items()}
        for key, own in self._folders().items():
            try:
                folders[key] = str(snapshot_of_model(own))
            except InputError as error:
                raise InputError(f"{self._arm.inference}: {key}: {error}") from error
        self._update(**folders)

    def recorded(self, *, on_bare_host: bool) -> dict[str, Any]:
        settings = self._settings or InferenceSettings()
        return {
            **self._arm.model_dump(include={"semantic", "rerank", "format"}),
            **settings.model_dump(include={"gpu_uuid", "rerank_gpu_uuid"}),
            "provider": self.provider,
            "models": {key: folder_sha256(folder) for key, folder in self._folders().items()},
            "settings": _other_settings(settings, on_host=on_bare_host) if self.provider else {},
        }

    def settings(self) -> JsonValue:
        return self._settings.model_dump(mode="json") if self._settings else None

    def _folders(self) -> dict[str, Path]:
        named = {key: getattr(self._settings, key, None) for key in _MODEL_KEYS}
        return {key: Path(folder) for key, folder in named.items() if folder}

    def _use_libraries(self, runtime: str, cudnn: str | None) -> None:
        preload = cudnn if self.provider == "cuda" else None
        self._update(runtime_library=runtime, cuda_preload_library=preload)

    def _update(self, **changes: str | None) -> None:
        self._settings = self._settings and self._settings.model_copy(update=changes)


def _check_lanes_are_built(arm: TrufflepigArm, build: BuildConfig, provider: Provider) -> None:
    if build.baseline == "grep":
        raise InputError('the grep baseline has no semantic or rerank lane. Use "bm25".')
    enough = ["semantic-cuda"] if provider == "cuda" else ["semantic", "semantic-cuda"]
    if build.source and not set(enough) & set(build.features):
        raise InputError(f"needs the feature {enough[0]!r}. Add it to builds.{arm.build}.features.")


def _stated_settings(arm: TrufflepigArm, config_path: Path) -> InferenceSettings | None:
    """The settings in the config and the user's inference file, before the host is checked."""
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
    # Unused keys are cleared. A stray reranker would be loaded, and add to this arm's memory.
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


def _other_settings(settings: InferenceSettings, *, on_host: bool) -> dict[str, int | str]:
    """Settings with no field in an arm's record. An image's ID already covers its libraries."""
    others = settings.model_dump(include={"arena_bytes", "idle_unload_seconds"}, exclude_none=True)
    if on_host:
        libraries = settings.model_dump(include=set(_LIBRARY_KEYS), exclude_none=True)
        for key, library in libraries.items():
            others[key] = library
            if os.path.isfile(library):  # otherwise the loader finds it by its name
                others[f"{key}_sha256"] = sha256_once(Path(library), os.stat(library).st_ctime_ns)
        if search_path := os.environ.get("LD_LIBRARY_PATH"):
            others["LD_LIBRARY_PATH"] = search_path
    return others


def _installed(package: str, pattern: str) -> str | None:
    spec = importlib.util.find_spec(package)
    directories = (spec and spec.submodule_search_locations) or ()
    return next(
        (str(it) for directory in directories for it in Path(directory).glob(pattern)), None
    )
