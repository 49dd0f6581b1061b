import json
from importlib.metadata import version

import pytest

from trufflebench.builds.images import (
    CUDNN_LIBRARY,
    ONNXRUNTIME_LIBRARY,
    library_versions,
    runtime_image,
)

pytestmark = pytest.mark.docker

# As trufflepig loads it, and then as the baseline engine does.
LOAD_ONNXRUNTIME = f"""
import ctypes, importlib.util, json, shutil

class ApiBase(ctypes.Structure):
    _fields_ = [("api", ctypes.c_void_p), ("version", ctypes.CFUNCTYPE(ctypes.c_char_p))]

entry_point = ctypes.CDLL("{ONNXRUNTIME_LIBRARY}").OrtGetApiBase
entry_point.restype = ctypes.POINTER(ApiBase)
import numpy, onnxruntime, tokenizers
print(json.dumps(dict(
    library=entry_point().contents.version().decode(),
    cuda="CUDAExecutionProvider" in onnxruntime.get_available_providers(),
    tokens=tokenizers.__version__,
    numpy=numpy.__version__,
    unwanted=[name for name in ("huggingface_hub", "pip", "cargo")
              if importlib.util.find_spec(name) or shutil.which(name)],
)))
"""

LOAD_CUDA = f"""
import ctypes, json, pathlib, re, subprocess

libraries = sorted(pathlib.Path("/opt").glob("*/*.so*"))
unresolved = dict()
for library in libraries:
    listing = subprocess.check_output(["/usr/bin/ldd", library], text=True)
    if missing := re.findall(r"(\\S+) => not found", listing):
        unresolved[str(library)] = missing
# By name alone, as they load each other, which ldd cannot see.
for library in libraries:
    if library.name.startswith(("libcu", "libnvrtc.so", "libnvJitLink")):
        ctypes.CDLL(library.name)
cuda = ctypes.c_int()
ctypes.CDLL("libcudart.so.13").cudaRuntimeGetVersion(ctypes.byref(cuda))
cudnn = ctypes.CDLL("{CUDNN_LIBRARY}").cudnnGetVersion()
print(json.dumps(dict(unresolved=unresolved, cuda=cuda.value, cudnn=cudnn // 10000)))
"""


def ask(engine, image, script):
    """As a subject runs: unprivileged, read-only, and with no environment."""
    command = ["env", "-i", "/usr/bin/python3", "-I", "-c", script]
    options = {"user": "54321:54321", "read_only": True, "network_mode": "none", "remove": True}
    return json.loads(engine.containers.run(image.id, command, **options))


@pytest.mark.parametrize("provider", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda_image)])
def test_onnx_runtime_loads_as_a_library_and_as_a_module(engine, provider):
    assert ask(engine, runtime_image(engine, provider=provider), LOAD_ONNXRUNTIME) == {
        "library": "1.29.0",
        "cuda": provider == "cuda",
        "tokens": version("tokenizers"),
        "numpy": version("numpy"),
        "unwanted": [],
    }


@pytest.mark.cuda_image
def test_every_library_resolves_but_the_drivers(engine):
    report = ask(engine, runtime_image(engine, provider="cuda"), LOAD_CUDA)
    provider = ONNXRUNTIME_LIBRARY.with_name("libonnxruntime_providers_cuda.so")
    assert report == {"unresolved": {str(provider): ["libcuda.so.1"]}, "cuda": 13000, "cudnn": 9}


@pytest.mark.cuda_image
def test_the_drivers_library_is_found_where_the_nvidia_toolkit_puts_it(engine):
    script = (
        "cd /usr/lib/$(uname -m)-linux-gnu; cp libz.so.1 libcuda.so.1; ldconfig; "
        f"env -i ldd {ONNXRUNTIME_LIBRARY.parent}/libonnxruntime_providers_cuda.so"
    )
    image = runtime_image(engine, provider="cuda")
    listing = engine.containers.run(image.id, ["sh", "-ec", script], remove=True).decode()
    assert "libcuda.so.1 => /" in listing
    assert "not found" not in listing


@pytest.mark.slow
def test_an_extension_keeps_the_runtimes_layers_and_base(engine):
    lexical, semantic = runtime_image(engine), runtime_image(engine, provider="cpu")
    assert lexical.id in {step["Id"] for step in engine.api.history(semantic.id)}
    assert (semantic.base, semantic.base_id) == (lexical.base, lexical.base_id)


@pytest.mark.slow
def test_versions_are_the_images_own_and_are_asked_once(engine, tmp_path, monkeypatch):
    lexical, semantic = runtime_image(engine), runtime_image(engine, provider="cpu")
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path))
    before, after = library_versions(engine, lexical), library_versions(engine, semantic)
    assert (before["os"], before["glibc"], before["python"]) == ("debian 13", "2.41", "3.13.5")
    assert (before["ripgrep"], before["sqlite"]) == ("14.1.1", "3.46.1")
    assert dict(after.items() - before.items()) == {
        "numpy": version("numpy"),
        "onnxruntime": "1.29.0",
        "tokenizers": version("tokenizers"),
    }
    monkeypatch.setattr(engine.api, "post", lambda url, **_: pytest.fail(f"posted to {url}"))
    assert library_versions(engine, semantic) == after
