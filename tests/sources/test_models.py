"""Obtaining models: made-up ones from a loopback hub or a folder, and the baseline's for real."""

import errno
import functools
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.doubles.hub import HubHandler
from tests.doubles.loopback import serving_http
from trufflebench.sources import models
from trufflebench.sources.downloads import sha256_of
from trufflebench.sources.models import (
    HUB_VARIABLE,
    Model,
    ModelFile,
    is_cached,
    obtain_model,
    snapshot_of_model,
)
from trufflebench.subjects.trufflepig.models import BASELINE_MODEL
from trufflebench.support.errors import InputError
from trufflebench.support.locations import CACHE_VARIABLE


def sha256(content):
    return hashlib.sha256(content).hexdigest()


CONTENTS = {"onnx/model.onnx": b"weights", "tokenizer.json": b"{}"}
TINY = Model(
    "maker/tiny",
    "abc123",
    tuple(ModelFile(path, len(content), sha256(content)) for path, content in CONTENTS.items()),
)
OPEN_MODES = {".": 0o755, "onnx": 0o755, "onnx/model.onnx": 0o644, "tokenizer.json": 0o644}


def contents(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}


def modes(directory):
    return {path: (directory / path).stat().st_mode & 0o777 for path in OPEN_MODES}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path, cache):
    """The tiny model's files, where the hub serves them from."""
    folder = tmp_path / "hub/maker/tiny/resolve/abc123"
    (folder / "onnx").mkdir(parents=True)
    for path, content in CONTENTS.items():
        (folder / path).write_bytes(content)
    for path, mode in OPEN_MODES.items():
        (folder / path).chmod(mode)
    return folder


@pytest.fixture
def sent():
    """The headers of each request to the hub."""
    return []


@pytest.fixture
def requested(tmp_path, folder, sent, monkeypatch):
    """Runs a hub, and lists the names of the files that were downloaded from it."""
    names = []

    class Handler(HubHandler):
        def log_request(self, *_):
            sent.append(self.headers)
            if self.command == "GET":
                names.append(os.path.basename(self.path))

    handler = functools.partial(Handler, directory=tmp_path / "hub")
    with serving_http(handler) as server:
        monkeypatch.setenv(HUB_VARIABLE, f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "other.invalid")
        monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")  # which loopback must bypass
        yield names


def test_a_model_is_fetched_once_and_kept_once(cache, requested):
    assert not is_cached(TINY)
    with ThreadPoolExecutor(3) as pool:
        [directory] = set(pool.map(obtain_model, [TINY] * 3))
    assert directory == cache / "models/maker--tiny--abc123"
    assert contents(directory) == CONTENTS
    assert list(directory.parent.iterdir()) == [directory]
    assert requested == ["model.onnx", "tokenizer.json"]
    assert is_cached(TINY)


def test_the_hub_gets_no_stored_token_and_no_telemetry(requested, sent, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    monkeypatch.setenv("AI_AGENT", "made-up")
    obtain_model(TINY)
    assert {headers["Authorization"] for headers in sent} == {None}
    assert not any("agent/" in headers["User-Agent"] for headers in sent)


def test_an_unreachable_hub_is_named_without_its_login(cache, monkeypatch, capfd):
    monkeypatch.setenv(HUB_VARIABLE, "http://me:made-up@127.0.0.1:1")
    with pytest.raises(InputError, match=r"http://127\.0\.0\.1:1/maker/tiny/.*ConnectError") as it:
        obtain_model(TINY)
    assert "made-up" not in str(it.value) + capfd.readouterr().err


def test_a_full_disk_is_not_blamed_on_the_network(requested, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("huggingface_hub.file_download.http_get", full)
    with pytest.raises(OSError, match="No space left"):
        obtain_model(TINY)


def test_each_file_of_a_named_folder_is_hashed_once(folder, monkeypatch):
    hashed = []
    monkeypatch.setattr(models, "sha256_of", lambda it: hashed.append(it.name) or sha256_of(it))
    for _ in range(2):  # into an empty cache, and into a full one
        hashed.clear()
        obtain_model(TINY, folder)
        assert hashed == ["model.onnx", "tokenizer.json"]


def test_a_fetched_model_is_world_readable_whatever_the_umask(requested):
    previous = os.umask(0o077)
    try:
        assert modes(obtain_model(TINY)) == OPEN_MODES
    finally:
        os.umask(previous)


def test_only_a_damaged_file_is_fetched_again(requested):
    (obtain_model(TINY) / "tokenizer.json").write_bytes(b"[]")
    assert contents(obtain_model(TINY)) == CONTENTS
    assert requested == ["model.onnx", "tokenizer.json", "tokenizer.json"]


def test_a_wrong_download_is_refused_and_the_good_files_are_kept(cache, folder, requested):
    (folder / "tokenizer.json").write_bytes(b"[]")
    with pytest.raises(InputError, match=f"tokenizer.json has SHA-256 {sha256(b'[]')}, not the"):
        obtain_model(TINY)
    assert contents(cache / "models/maker--tiny--abc123") == {"onnx/model.onnx": b"weights"}
    assert not is_cached(TINY)


def test_a_hub_without_the_model_is_reported_with_the_ways_around_it(folder, requested):
    (folder / "onnx/model.onnx").unlink()
    with pytest.raises(InputError, match=r"HTTP 404.* Or set HF_ENDPOINT .* holds maker/tiny\.$"):
        obtain_model(TINY)


def test_a_folder_is_copied_so_that_a_later_edit_reaches_no_run(folder):
    directory = obtain_model(TINY, folder)
    (folder / "onnx/model.onnx").write_bytes(b"another")
    assert contents(directory) == CONTENTS


def test_every_fault_of_a_folder_is_reported_at_once(folder):
    (folder / "onnx/model.onnx").write_bytes(b"other")
    (folder / "tokenizer.json").unlink()
    with pytest.raises(InputError) as caught:
        obtain_model(TINY, folder)
    fix = f"Get it with `hf download maker/tiny --revision abc123 --local-dir {folder}`."
    assert caught.value.problems == (
        f"{folder}/onnx/model.onnx has SHA-256 {sha256(b'other')}; "
        f"expected SHA-256 {sha256(b'weights')}. {fix}",
        f"{folder}/tokenizer.json is missing; expected SHA-256 {sha256(b'{}')}. {fix}",
    )


def test_a_mistyped_folder_is_one_problem(folder):
    with pytest.raises(InputError, match=r"^\S+/typo is not a directory\. Correct the path"):
        obtain_model(TINY, folder / "typo")


def test_a_snapshot_of_links_becomes_real_files(tmp_path, folder):
    blob = (folder / "onnx/model.onnx").rename(tmp_path / "blob")
    (folder / "onnx/model.onnx").symlink_to(os.path.relpath(blob, folder / "onnx"))
    (folder / ".cache").mkdir()
    (folder / ".cache/token").write_text("made-up")
    for directory in (obtain_model(TINY, folder), snapshot_of_model(folder)):
        assert contents(directory) == CONTENTS
        assert not (directory / "onnx/model.onnx").is_symlink()


@pytest.mark.parametrize("private", ["onnx", "tokenizer.json"])
def test_a_private_folder_is_left_private_and_gets_a_readable_twin(folder, private):
    (folder / private).chmod(0o700)
    directory = obtain_model(TINY, folder)
    assert (contents(directory), modes(directory)) == (CONTENTS, OPEN_MODES)
    assert modes(folder) == OPEN_MODES | {private: 0o700}


def test_the_baseline_model_really_downloads():
    assert (obtain_model(BASELINE_MODEL) / "onnx/model.onnx").stat().st_size == 90_387_606
    assert is_cached(BASELINE_MODEL)
