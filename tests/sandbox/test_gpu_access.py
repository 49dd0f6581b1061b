"""Finding a way to a card: real containers, with a fake toolkit and a fake libcuda."""

from pathlib import Path

import pytest

from tests.doubles.gpu_engine import GpuEngine
from tests.doubles.libcuda import build_libcuda
from tests.doubles.nvml import UUIDS
from trufflebench.builds.images import runtime_image
from trufflebench.sandbox.container import DockerBackend
from trufflebench.sandbox.gpu_access import cuda_problem
from trufflebench.sandbox.interface import ContainerConfig, Spec
from trufflebench.sandbox.local import LocalBackend
from trufflebench.support.errors import ArmError

LIMITS = ContainerConfig(memory=1 << 30, pids=256)
GONE = Path("/usr/lib/libcuda.so.570.1")


@pytest.fixture
def spec(engine):
    return Spec([], {}, LIMITS, runtime_image(engine).id, UUIDS[:1])


@pytest.mark.docker
@pytest.mark.parametrize(
    ("cdi", "is_new", "route"),
    [(None, True, "gpus"), (0, True, "cdi"), (GONE, False, "gpus"), (803, True, "hook")],
    ids=["hook_alone", "fresh_cdi", "stale_cdi", "stale_cdi_behind_gpus_too"],
)
def test_later_sandboxes_take_the_route_that_worked(
    engine, spec, monkeypatch, caplog, cdi, is_new, route
):
    library = build_libcuda(cdi) if isinstance(cdi, int) else cdi
    GpuEngine(library, build_libcuda(), is_new).install(monkeypatch)
    backend = DockerBackend(engine)
    backend.check_gpus(spec)
    with backend.start(spec) as sandbox:
        assert (sandbox.record.gpu_route, cuda_problem(sandbox, spec.gpus)) == (route, None)
    assert ("nvidia-ctk cdi generate" in caplog.text) == bool(cdi)


@pytest.mark.docker
@pytest.mark.parametrize(
    ("toolkit", "cause"),
    [
        ({}, r"could not select device driver.*Install the NVIDIA Container Toolkit"),
        ({"ignores_requests": True}, r"no usable driver library \(libcuda\.so\.1: cannot open"),
        ({"cdi": GONE}, r"libcuda\.so\.570\.1.* or directory\. If the driver.*cdi generate \S+$"),
    ],
)
def test_when_no_route_works_the_cause_is_named(engine, spec, monkeypatch, toolkit, cause):
    GpuEngine(**toolkit).install(monkeypatch)
    with pytest.raises(ArmError, match=cause):
        DockerBackend(engine).check_gpus(spec)


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (
            802,
            r"^cuInit failed with CUDA_ERROR_SYSTEM_NOT_READY \(802\): system not yet "
            r"initialized\. Cards on an NVSwitch need the fabric manager",
        ),
        (4242, r"^cuInit failed with an unknown error \(4242\)"),
        (0, f"^CUDA shows {UUIDS[1]} in the sandbox, and not {UUIDS[0]}"),
    ],
)
def test_the_drivers_own_error_is_named(monkeypatch, result, cause):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_libcuda(result, UUIDS[1:]).parent))
    with pytest.raises(ArmError, match=cause):
        LocalBackend().check_gpus(Spec([], {}, LIMITS, gpus=UUIDS[:1]))
