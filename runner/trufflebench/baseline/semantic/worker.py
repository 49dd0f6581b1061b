"""The worker: the models that this process holds, loaded in the background on first use."""

import functools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from trufflebench.baseline.errors import CallError, describe
from trufflebench.baseline.semantic.settings import SETTINGS_VARIABLE, Settings, read_settings

if TYPE_CHECKING:
    from trufflebench.baseline.semantic.encoder import Encoder

_starting = threading.Lock()
_worker: "Worker | None" = None


def running_worker() -> "Worker | None":
    return _worker


def ensure_worker() -> "Worker":
    global _worker
    with _starting:
        _worker = _worker or Worker(read_settings())
        return _worker


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        cards = list(dict.fromkeys(filter(None, [settings.embedder_card, settings.reranker_card])))
        # The libraries read these once, as they load.
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(cards)
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports to its maker
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its pool would spin against the model's

        def device(card: str | None) -> int | None:
            return None if card is None else cards.index(card)

        loader = ThreadPoolExecutor(max_workers=1)
        self.embedder = Slot(loader, "semantic", settings.model_dir, device(settings.embedder_card))
        self.reranker = Slot(
            loader, "rerank", settings.rerank_model_dir, device(settings.reranker_card)
        )
        loader.shutdown(wait=False)


class Slot:
    """One lane's model, which is loading, loaded or failed."""

    def __init__(
        self, loader: ThreadPoolExecutor, lane: str, folder: str | None, cuda_device: int | None
    ) -> None:
        self._lane = lane
        self._loading = loader.submit(self._load, folder, cuda_device)

    def wait(self) -> "Encoder":
        return self._loading.result()

    def take(self) -> "Encoder":
        """The model if it is there now. A search does not wait for it."""
        if not self._loading.done():
            raise CallError(f"{self._lane}_loading", "the model is still loading; search again")
        return self.wait()

    @property
    def error(self) -> str | None:
        if not self._loading.done():
            return None
        try:
            return self.wait().failure
        except CallError as error:
            return describe(error)

    @property
    def is_ready(self) -> bool:
        return self._loading.done() and self.error is None

    def _load(self, folder: str | None, cuda_device: int | None) -> "Encoder":
        if folder is None:
            key = "rerank_model_dir" if self._lane == "rerank" else "model_dir"
            raise CallError("model_unset", f"set {key} in the file at ${SETTINGS_VARIABLE}")
        try:
            return _shared_encoder(folder, cuda_device)
        except CallError:
            raise
        except ImportError as error:
            text = f"{error}; install numpy, onnxruntime and tokenizers 1.0 or later"
            raise CallError("runtime_missing", text) from error
        except Exception as error:
            raise CallError("model_failed", f"cannot load {folder}: {error}") from error


@functools.cache
def _shared_encoder(folder: str, cuda_device: int | None) -> "Encoder":
    """Lanes with the same folder and device hold one copy of the model."""
    from trufflebench.baseline.semantic.encoder import Encoder

    return Encoder(Path(folder), cuda_device)
