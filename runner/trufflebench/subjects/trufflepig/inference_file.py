"""trufflepig's `inference.toml`."""

from pathlib import Path

import tomli_w
from pydantic import PositiveInt

from trufflebench.record.run import Provider
from trufflebench.support.documents import parse_toml, read_bytes, validate
from trufflebench.support.fields import Table, Text


class InferenceSettings(Table):
    provider: Provider = "cpu"
    gpu_uuid: Text | None = None
    model_dir: Text | None = None
    runtime_library: Text | None = None
    cuda_preload_library: Text | None = None
    arena_bytes: PositiveInt | None = None
    rerank_model_dir: Text | None = None
    rerank_gpu_uuid: Text | None = None
    idle_unload_seconds: PositiveInt | None = None

    @property
    def gpus(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.gpu_uuid, self.rerank_gpu_uuid))))


def load_inference(path: Path) -> InferenceSettings:
    return validate(InferenceSettings, parse_toml(path, read_bytes(path)), path)


def render_inference(settings: InferenceSettings) -> str:
    """Only the keys that are set, since an older build refuses those that it does not know."""
    return tomli_w.dumps(settings.model_dump(exclude_none=True))
