import os
import signal
import sys

import huggingface_hub.constants  # noqa: F401 - it keeps the HF_ENDPOINT that it first sees
import pytest

from tests.images import copy_known_versions, shared_runtime
from tests.project import Project
from tests.warm import WarmProcess
from trufflebench.builds.engine import connect
from trufflebench.sources.vocabulary import vocabulary_directory
from trufflebench.support.errors import InputError
from trufflebench.support.tokens import VOCABULARY_FILE, Tokenizer

# Tests reach the package cache and no other host, so no image registry.
os.environ["TRUFFLEBENCH_PULL"] = "never"
# Tests look for a traceback, to tell a bug from a refusal.
os.environ["TRUFFLEBENCH_TRACEBACK"] = "1"
# The corpora that tests write must be readable by a container's user.
os.umask(0o022)
# A shell's background job ignores Ctrl-C, and the tests of Ctrl-C would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Or every process that a test starts would compile the product again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


# Nearly every test of these starts a program and its daemons.
NOT_FAST_FOLDERS = {"baseline", "doubles", "selftest", "upstream"}
NOT_FAST_MARKERS = {"browser", "cuda_image", "docker", "gpu", "ray", "slow"}
NOT_FAST_FIXTURES = {"engine", "warm"}


def pytest_itemcollected(item):
    if not (
        item.path.parent.name in NOT_FAST_FOLDERS
        or NOT_FAST_MARKERS & {it.name for it in item.iter_markers()}
        or NOT_FAST_FIXTURES & set(item.fixturenames)
    ):
        item.add_marker("fast")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Container tests first: one worker then builds the images, and the others need not wait."""
    items.sort(key=lambda item: item.get_closest_marker("docker") is None)


@pytest.fixture(scope="session")
def vocabulary():
    """The real vocabulary's directory. Tests reach the package index and no other host."""
    return vocabulary_directory(try_tiktoken_download=False)


@pytest.fixture(scope="session")
def tokenizer(vocabulary):
    return Tokenizer(vocabulary)


@pytest.fixture(scope="session")
def engine():
    """A Docker client. Without an engine the test skips, except in CI."""
    try:
        client = connect()
    except InputError as error:
        if os.environ.get("CI") == "true":
            pytest.fail(f"CI must run the container tests: {error}")
        pytest.skip(f"no Docker engine: {error}")
    shared_runtime(client)
    return client


@pytest.fixture(params=["local", pytest.param("docker", marks=pytest.mark.docker)])
def sandbox_kind(request):
    if request.param == "docker":
        request.getfixturevalue("engine")
    return request.param


@pytest.fixture(scope="session")
def warm(vocabulary):
    """For `Project(root, warm)`, whose commands then start without their imports."""
    process = WarmProcess(vocabulary)
    yield process
    process.close()


@pytest.fixture
def project(tmp_path, vocabulary, warm, monkeypatch, request):
    """A benchmark with no arm yet, and a cache of its own."""
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TRUFFLEBENCH_LOCKS", str(tmp_path / "locks"))
    monkeypatch.setenv("TRUFFLEBENCH_VOCABULARY", str(vocabulary / VOCABULARY_FILE))
    if request.node.get_closest_marker("docker"):
        copy_known_versions()
    return Project(tmp_path / "project", warm)
