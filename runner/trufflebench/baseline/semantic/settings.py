"""The inference settings: a flat TOML file with trufflepig's keys."""

import os
import re
import tomllib
from pathlib import Path
from typing import NamedTuple

from trufflebench.baseline.errors import CallError

SETTINGS_VARIABLE = "TRUFFLEPIG_INFERENCE_CONFIG"

_IGNORED_KEYS = ("runtime_library", "cuda_preload_library", "arena_bytes", "idle_unload_seconds")
# CUDA would also take an index or a prefix, neither of which proves which card ran.
_GPU_UUID = re.compile(r"GPU-[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


class Settings(NamedTuple):
    provider: str = "cpu"
    gpu_uuid: str | None = None
    model_dir: str | None = None
    rerank_model_dir: str | None = None
    rerank_gpu_uuid: str | None = None

    @property
    def embedder_card(self) -> str | None:
        return self.gpu_uuid if self.provider == "cuda" else None

    @property
    def reranker_card(self) -> str | None:
        return (self.rerank_gpu_uuid or self.embedder_card) if self.rerank_model_dir else None


def read_settings() -> Settings:
    file = os.environ.get(SETTINGS_VARIABLE)
    if not file:
        return Settings()
    try:
        if not os.path.isabs(file):  # the daemon does not share its caller's directory
            raise ValueError(f"{SETTINGS_VARIABLE} must be an absolute path")
        return _parse(tomllib.loads(Path(file).read_text("utf-8")))
    except (OSError, ValueError) as error:
        raise CallError("invalid_inference_config", f"{file}: {error}") from error


def _parse(document: dict[str, object]) -> Settings:
    values = {}
    for key, value in document.items():
        if key in _IGNORED_KEYS:
            continue
        if key not in Settings._fields:
            raise ValueError(f"unknown key {key}; use {', '.join(Settings._fields)}")
        if not isinstance(value, str):
            raise ValueError(f"{key} must be a string")
        if key.endswith("_uuid") and not _GPU_UUID.fullmatch(value):
            raise ValueError(f"{key} must be a whole UUID, as `nvidia-smi -L` prints it")
        if key.endswith("_dir") and not os.path.isabs(value):
            raise ValueError(f"{key} must be an absolute path")
        values[key] = value
    settings = Settings(**values)
    if settings.provider not in ("cpu", "cuda"):
        raise ValueError(f'provider must be "cpu" or "cuda", not "{settings.provider}"')
    if settings.provider == "cuda" and not settings.gpu_uuid:
        raise ValueError('provider "cuda" needs gpu_uuid')
    if settings.rerank_gpu_uuid and not (settings.provider == "cuda" and settings.rerank_model_dir):
        raise ValueError('rerank_gpu_uuid needs provider "cuda" and rerank_model_dir')
    return settings
