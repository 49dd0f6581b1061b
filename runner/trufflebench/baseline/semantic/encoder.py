"""The model, and the arithmetic on what it gives: one vector for each token of a text."""

import contextlib
import hashlib
import io
import mmap
import os
import threading
from pathlib import Path

import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

from trufflebench.baseline.errors import CallError

_Vectors = NDArray[np.float32]

_MOST_TOKENS = 128  # the bound in the model's own tokenizer file
_BATCH_TEXTS = 8
_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_MOST_THREADS = 4  # a container's CPU quota is not seen here, and its host may have 100 cores


class Encoder:
    def __init__(self, folder: Path, cuda_device: int | None) -> None:
        model_file, tokenizer_file = folder / "onnx/model.onnx", folder / "tokenizer.json"
        self.fingerprint = _fingerprint(model_file, tokenizer_file)
        self.failure: str | None = None  # of the latest inference
        self._tokenizer = tokenizers.Tokenizer.from_file(tokenizer_file).compile()
        self._session = _open_session(model_file, cuda_device)
        self._running = threading.Lock()  # runs side by side would only add up their memory
        self.embed(["ready"])  # a session can open on a card that cannot run it

    def embed(self, texts: list[str]) -> _Vectors:
        """One unit vector for each text: the direction of its tokens' mean."""
        return _unit(np.stack([tokens.mean(axis=0) for tokens in self._token_vectors(texts)]))

    def nearest(self, query: str, stored: mmap.mmap, offset: int) -> list[int]:
        """The row numbers of stored embeddings, by falling cosine. Ties keep their order."""
        [wanted] = self.embed([query])
        rows = np.frombuffer(stored, np.float32, offset=offset).reshape(-1, len(wanted))
        order: list[int] = np.argsort(-(rows @ wanted), kind="stable").tolist()
        return order

    def max_sim(self, query: str, texts: list[str]) -> list[float]:
        """For each text, the sum over the query's tokens of the cosine to its closest token."""
        wanted, *offered = map(_unit, self._token_vectors([query, *texts]))
        return [float((wanted @ tokens.T).max(axis=1).sum()) for tokens in offered]

    def _token_vectors(self, texts: list[str]) -> list[_Vectors]:
        truncation = tokenizers.Truncation(_MOST_TOKENS)
        ids = [self._tokenizer.encode(t, padding=None, truncation=truncation).ids for t in texts]
        # A batch is padded to its longest text, so texts of like length go together.
        by_length = sorted(range(len(ids)), key=lambda position: len(ids[position]))
        vectors: dict[int, _Vectors] = {}
        for start in range(0, len(ids), _BATCH_TEXTS):
            batch = by_length[start : start + _BATCH_TEXTS]
            vectors.update(zip(batch, self._run([ids[each] for each in batch]), strict=True))
        return [vectors[position] for position in range(len(ids))]

    def _run(self, batch: list[list[int]]) -> list[_Vectors]:
        padded = np.zeros((len(batch), max(map(len, batch))), np.int64)
        mask = np.zeros_like(padded)
        for row, ids in enumerate(batch):
            padded[row, : len(ids)] = ids
            mask[row, : len(ids)] = 1
        inputs = {"input_ids": padded, "attention_mask": mask, "token_type_ids": 0 * mask}
        with self._running:
            try:
                [states] = self._session.run(["last_hidden_state"], inputs)
            except Exception as error:  # ONNX Runtime's errors have no base class of their own
                failure = CallError("inference_failed", str(error))
                self.failure = str(failure)
                raise failure from error
            self.failure = None
        return [states[row, : len(ids)] for row, ids in enumerate(batch)]


def _unit(vectors: _Vectors) -> _Vectors:
    lengths: _Vectors = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / lengths


def _fingerprint(*files: Path) -> str:
    fingerprint = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            fingerprint.update(hashlib.file_digest(stream, "sha256").digest())
    return fingerprint.hexdigest()


def _open_session(model_file: Path, cuda_device: int | None) -> onnxruntime.InferenceSession:
    """On the CPU if `cuda_device` is None. It never falls back to another provider."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(len(os.sched_getaffinity(0)), _MOST_THREADS)
    # Idle threads that spin would be measured as work.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if cuda_device is None:
        provider, provider_options = _CPU, {}
    else:
        _load_cuda()
        # TF32 keeps 10 bits of a float, which is enough to rank otherwise than the CPU does.
        provider, provider_options = _CUDA, {"device_id": cuda_device, "use_tf32": 0}
    # By default, an error now or in any later run is answered by moving to the CPU.
    session = onnxruntime.InferenceSession(
        model_file, options, [(provider, provider_options)], enable_fallback=False
    )
    # Even so, a provider whose libraries do not load is only logged, and left out.
    if session.get_providers()[0] != provider:
        text = "ONNX Runtime chose the CPU; check the driver, CUDA and cuDNN (`serve` logs why)"
        raise CallError("cuda_unavailable", text)
    return session


def _load_cuda() -> None:
    if _CUDA not in onnxruntime.get_available_providers():
        text = 'this ONNX Runtime has no CUDA; install onnxruntime-gpu, or set provider = "cpu"'
        raise CallError("cuda_unavailable", text)
    # NVIDIA's wheels are not on the loader's path. This finds them, and chats on stdout.
    with contextlib.redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()
