from contextlib import contextmanager

import pytest

from trufflebench.builds.images import runtime_image
from trufflebench.sandbox.container import DockerBackend
from trufflebench.sandbox.interface import ContainerConfig, Spec
from trufflebench.sandbox.local import LocalBackend


@pytest.fixture
def backend(sandbox_kind, request):
    if sandbox_kind == "local":
        return LocalBackend()
    return DockerBackend(request.getfixturevalue("engine"))


@pytest.fixture
def start(backend, request):
    @contextmanager
    def started(mounts=(), environment=None, memory=2 << 30, gpus=()):
        in_docker = backend.kind == "docker"
        image = runtime_image(request.getfixturevalue("engine")).id if in_docker else None
        spec = Spec(
            mounts, environment or {}, ContainerConfig(memory=memory, pids=256), image, gpus
        )
        with backend.start(spec) as sandbox:
            yield sandbox

    return started


@pytest.fixture
def sandbox(start):
    with start() as started:
        yield started
