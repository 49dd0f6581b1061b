"""The worker's settings, and the ways in which its model fails. None may pass for success."""

import json
from importlib.metadata import distributions

import pytest

CARD = "GPU-11111111-2222-3333-4444-555555555555"
OTHER_CARD = "GPU-aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"

# Stands in for onnxruntime-gpu. Files beside the program tell it how to misbehave.
GPU_RUNTIME = """
import json, os, pathlib, sys, time, numpy
folder = pathlib.Path(sys.argv[0]).parent
mask = os.environ["CUDA_VISIBLE_DEVICES"]
get_available_providers = lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"]
preload_dlls = lambda: None

class SessionOptions:
    def add_session_config_entry(self, key, value): pass

class InferenceSession:
    def __init__(self, file, options, providers, enable_fallback=True):
        while (folder / "slow").exists():
            time.sleep(0.01)
        with (folder / "sessions").open("a") as log:
            card = mask.split(",")[providers[0][1]["device_id"]]
            print(json.dumps([card, enable_fallback]), file=log)

    def get_providers(self):
        return get_available_providers()[(folder / "no-driver").exists():]

    def run(self, names, inputs):
        if (folder / "lost").exists():
            raise RuntimeError("CUDA failure 999")
        return [numpy.ones((*inputs["input_ids"].shape, 4), "float32")]
"""


@pytest.fixture
def on_cuda(fresh, model):
    fresh.configure(provider="cuda", gpu_uuid=CARD, model_dir=model, rerank_model_dir=model)
    fresh.ask("--no-daemon", "index")
    return fresh


@pytest.fixture
def on_fake_cuda(on_cuda):
    on_cuda.replace_module("onnxruntime", GPU_RUNTIME)
    return on_cuda


def prepare(baseline):
    reply = baseline.ask("--member", "alpha", "semantic", "prepare", "--wait")
    return reply["waited"][0]["status"]["status"]


def assert_lexical_because(baseline, reason):
    reply = baseline.ask("--sem", "search", "bolt")
    assert [hit["name"] for hit in reply["hits"]] == ["release_latch"]
    issues = reply["coverage"][0]["issues"]
    assert issues == {"semantic_status": "unavailable", "semantic_reason": reason[:120]}


def failure_of(baseline):
    """The one error that preparing, searching and the worker's status must all give."""
    preparation = prepare(baseline)
    assert (preparation["state"], preparation["missing"]) == ("failed", 17)
    assert_lexical_because(baseline, preparation["error"])
    worker = baseline.ask("semantic", "worker", "status")
    assert (worker["state"], worker["loaded"]) == ("Loading", False)
    assert worker["error"] == preparation["error"]
    return worker["error"]


@pytest.mark.skipif(any(distributions(name="onnxruntime-gpu")), reason="this runtime has CUDA")
def test_cuda_fails_loudly_on_the_real_cpu_runtime(on_cuda):
    assert failure_of(on_cuda) == (
        "cuda_unavailable: this ONNX Runtime has no CUDA; "
        'install onnxruntime-gpu, or set provider = "cpu"'
    )


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("no-driver", "cuda_unavailable: ONNX Runtime chose the CPU; check the driver"),
        ("lost", "inference_failed: CUDA failure 999"),
    ],
)
def test_a_session_that_opens_is_not_yet_ready(on_fake_cuda, fault, error):
    on_fake_cuda.program.with_name(fault).touch()
    assert failure_of(on_fake_cuda).startswith(error)


def test_each_lane_runs_on_its_card_until_the_card_is_lost(on_fake_cuda, model):
    folders = {"model_dir": model, "rerank_model_dir": model}
    on_fake_cuda.configure(provider="cuda", gpu_uuid=CARD, rerank_gpu_uuid=OTHER_CARD, **folders)
    assert prepare(on_fake_cuda)["state"] == "completed"
    worker = on_fake_cuda.settled_worker()
    assert (worker["state"], worker["provider"]) == ("Ready", "cuda")
    assert (worker["gpu_uuid"], worker["rerank_gpu_uuid"]) == (CARD, OTHER_CARD)
    sessions = on_fake_cuda.program.with_name("sessions").read_text().splitlines()
    assert list(map(json.loads, sessions)) == [[CARD, False], [OTHER_CARD, False]]

    on_fake_cuda.program.with_name("lost").touch()
    assert_lexical_because(on_fake_cuda, "inference_failed: CUDA failure 999")
    worker = on_fake_cuda.ask("semantic", "worker", "status")
    assert (worker["state"], worker["error"]) == ("Loading", "inference_failed: CUDA failure 999")


def test_the_life_of_a_worker(on_fake_cuda):
    def worker():
        status = on_fake_cuda.ask("semantic", "worker", "status")
        return status["state"], status["provider"], status["handshake_match"]

    assert worker() == ("NotRunning", "cuda", False)
    assert on_fake_cuda.daemons() == []

    hold = on_fake_cuda.program.with_name("slow")
    hold.touch()
    try:
        reason = "semantic_loading: the model is still loading; search again"
        assert_lexical_because(on_fake_cuda, reason)
        assert worker() == ("Loading", "cuda", True)
    finally:
        hold.unlink()
    on_fake_cuda.settled_worker()
    assert len(on_fake_cuda.program.with_name("sessions").read_text().splitlines()) == 1

    on_fake_cuda.configure(provider="cpu")
    assert worker() == ("Ready", "cuda", False)
    assert on_fake_cuda.ask("semantic", "worker", "stop") == {"status": "stopped"}
    assert worker() == ("NotRunning", "cpu", False)


def test_only_the_lanes_need_the_inference_libraries(fresh, model):
    for name in ("numpy", "onnxruntime", "tokenizers"):
        fresh.replace_module(name, f"raise ImportError('no {name}')")
    fresh.configure(model_dir=model)
    fresh.ask("index")
    assert fresh.files("bolt") == ["alpha/latch.rs"]
    assert fresh.ask("semantic", "worker", "status")["state"] == "NotRunning"
    assert failure_of(fresh).startswith("runtime_missing: no numpy; install numpy, onnxruntime")


def test_a_missing_model_is_named(lone):
    lone.ask("index")
    unset = "model_unset: set model_dir in the file at $TRUFFLEPIG_INFERENCE_CONFIG"
    assert prepare(lone)["error"] == unset
    lone.configure(model_dir=lone.corpus)
    assert prepare(lone)["error"].startswith(f"model_failed: cannot load {lone.corpus}: ")


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"modeldir": "/m"}, "unknown key modeldir; use provider, gpu_uuid, model_dir, "),
        ({"provider": "rocm"}, 'provider must be "cpu" or "cuda", not "rocm"'),
        ({"provider": "cuda"}, 'provider "cuda" needs gpu_uuid'),
        ({"gpu_uuid": 0}, "gpu_uuid must be a string"),
        ({"gpu_uuid": "GPU-1111"}, "gpu_uuid must be a whole UUID"),
        ({"model_dir": "m"}, "model_dir must be an absolute path"),
        ({"rerank_gpu_uuid": CARD}, 'rerank_gpu_uuid needs provider "cuda" and rerank_model_dir'),
    ],
)
def test_bad_settings_are_an_error(lone, settings, problem):
    lone.configure(**settings)
    file = lone.program.with_name("inference.toml")
    error = lone.error("semantic", "worker", "status")
    assert error.startswith(f"invalid_inference_config: {file}: {problem}")
