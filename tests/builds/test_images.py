import json
import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.metadata import version

import pytest

from trufflebench.builds.builder import Recipe
from trufflebench.builds.engine import connect
from trufflebench.builds.images import image_of, runtime_image
from trufflebench.builds.work_log import WorkLog
from trufflebench.support.errors import InputError

pytestmark = pytest.mark.docker

INSPECT_FROM_INSIDE = """
import importlib.metadata, importlib.util, json, os, pathlib, shutil, sqlite3, subprocess, sys
import pathspec, tiktoken

def has_fresh_bytecode(source):
    header = pathlib.Path(importlib.util.cache_from_source(source)).read_bytes()[:16]
    return int.from_bytes(header[8:12], "little") == int(source.stat().st_mtime)

database = sqlite3.connect(":memory:")
database.executescript("create virtual table t using fts5(x); insert into t values ('a truffle')")
roots = [pathlib.Path(os.__file__).parent, pathlib.Path(tiktoken.__file__).parents[1]]
files = [path for root in roots for path in root.rglob("*")]
sources = [path for path in files if path.suffix == ".py" and not path.is_symlink()]
print(json.dumps({
    "python": sys.version_info[:2],
    "found": database.execute("select x from t('truffle')").fetchall(),
    "versions": [importlib.metadata.version(name) for name in ("pathspec", "tiktoken")],
    "ripgrep": subprocess.check_output(["rg", "--version"], text=True).split()[0],
    "libstdc++": any(pathlib.Path("/usr/lib").glob("*/libstdc++.so.6")),
    "unwanted": [name for name in ("git", "pip", "/build", "/debs")
                 if shutil.which(name) or os.path.exists(name)],
    "unreadable": [str(path) for path in files if not os.access(path, os.R_OK)],
    "uncompiled": [str(path) for path in sources if not has_fresh_bytecode(path)],
}))
"""


@pytest.fixture(scope="module")
def runtime(engine):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRUFFLEBENCH_PULL", "never")
        return runtime_image(engine)


class Scratch:
    """Small builds, whose images and containers can be told from any others by a label."""

    def __init__(self, engine, base):
        self.engine, self.base = engine, base
        self.label = f"trufflebench.test={uuid.uuid4().hex}"

    def build(self, *instructions):
        lines = ["ARG BASE", "FROM ${BASE} AS first", f"LABEL {self.label}", *instructions]
        return image_of(self.engine, Recipe("test", "\n".join(lines), {}), self.base)

    def images(self):
        return self.engine.api.images(all=True, quiet=True, filters={"label": self.label})

    def containers(self):
        return self.engine.api.containers(all=True, filters={"label": self.label})


@pytest.fixture
def scratch(engine, runtime):
    scratch = Scratch(engine, runtime.base_id)
    yield scratch
    for image in engine.api.images(quiet=True, filters={"label": scratch.label}):
        engine.api.remove_image(image)


def test_the_runtime_serves_any_user_of_a_locked_down_container(engine, runtime):
    output = engine.containers.run(
        runtime.id,
        ["/usr/bin/python3", "-I", "-c", INSPECT_FROM_INSIDE],
        user="54321:54321",
        read_only=True,
        init=True,
        network_mode="none",
        cap_drop=["ALL"],
        remove=True,
    )
    assert json.loads(output) == {
        "python": [3, 13],
        "found": [["a truffle"]],
        "versions": [version("pathspec"), version("tiktoken")],
        "ripgrep": "ripgrep",
        "libstdc++": True,
        "unwanted": [],
        "unreadable": [],
        "uncompiled": [],
    }


def test_the_record_names_the_image_and_its_base(engine, runtime):
    image = engine.images.get(runtime.tag)
    assert (image.id, image.labels["trufflebench.image"]) == (runtime.id, "runtime")
    assert runtime.base == "debian:trixie-slim"
    base_tag = "trufflebench-base:trixie" if runtime.bootstrapped else runtime.base
    assert engine.images.get(base_tag).id == runtime.base_id


def test_a_second_call_only_looks_images_up_even_with_other_host_settings(
    engine, runtime, monkeypatch
):
    monkeypatch.setenv("PIP_INDEX_URL", "http://127.0.0.1:1/simple")
    monkeypatch.setattr(engine.api, "post", lambda url, **_: pytest.fail(f"posted to {url}"))
    monkeypatch.setattr("subprocess.Popen", lambda command, **_: pytest.fail(f"ran {command}"))
    assert runtime_image(engine) == runtime


@pytest.mark.slow
def test_concurrent_callers_build_once(engine, scratch):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: scratch.build(), range(2))
    assert first == second
    assert engine.api.images(quiet=True, filters={"label": scratch.label}) == [first.id]


@pytest.mark.slow
def test_credentials_reach_the_build_and_stay_in_no_image(engine, scratch, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "http://me:hunter2@127.0.0.1:1/simple")
    monkeypatch.setenv("https_proxy", "http://me:hunter2@127.0.0.1:1")
    image = scratch.build(
        "COPY host-settings /build/",
        "FROM ${BASE} AS second",
        "COPY --from=first /build/apt.conf /",
        f"LABEL {scratch.label}",
        'RUN test -n "$https_proxy"',
    )
    history = engine.api.history(image.id)
    assert set(scratch.images()) <= {step["Id"] for step in history}
    assert "hunter2" not in json.dumps([history, engine.api.inspect_image(image.id)])


def test_a_build_runs_no_credential_helper(engine, scratch, tmp_path):
    config = {"credsStore": "made-up", "credHelpers": {"other.invalid": "also-made-up"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with closing(connect()) as scratch.engine:
        scratch.engine.api.reload_config(str(tmp_path / "config.json"))
        image = scratch.build()
    assert engine.images.get(image.id).labels["trufflebench.parent"] == scratch.base


def test_a_failed_build_shows_the_end_of_its_log_and_leaves_nothing(scratch, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "http://me:hunter2@127.0.0.1:1/simple")
    with pytest.raises(InputError, match="cannot build the test image") as raised:
        scratch.build("COPY host-settings /", "RUN seq 1000 1100; grep ^index /pip.conf; exit 7")
    lines = [line.strip() for line in str(raised.value).splitlines()]
    assert lines[-3:] == [
        "1100",
        "index-url = http://127.0.0.1:1/simple",
        "The command returned a non-zero code: 7",
    ]
    assert "1000" not in lines
    assert (scratch.containers(), scratch.images()) == ([], [])


@pytest.mark.slow
def test_ctrl_c_ends_the_build_and_leaves_nothing(scratch, monkeypatch):
    def interrupt_once_started(_, output):
        if output == "started\n":
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    monkeypatch.setattr(WorkLog, "add", interrupt_once_started)
    with pytest.raises(KeyboardInterrupt):
        scratch.build("RUN echo started; sleep 600")
    assert (scratch.containers(), scratch.images()) == ([], [])


def test_a_malformed_base_is_bad_input(engine, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_PULL", "never")
    with pytest.raises(InputError, match="base_image"):
        runtime_image(engine, "Not A Name")
