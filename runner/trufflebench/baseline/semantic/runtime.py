"""Opening an ONNX Runtime session on the provider that was asked for, or not at all."""

import contextlib
import io
import os
from pathlib import Path

import onnxruntime

from trufflebench.baseline.errors import CallError

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_MOST_THREADS = 4  # a container's CPU quota is not seen here, and its host may have 100 cores


def open_session(model_file: Path, cuda_device: int | None) -> onnxruntime.InferenceSession:
    """On the CPU if `cuda_device` is None."""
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
