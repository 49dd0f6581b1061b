"""A tool's model, as a recipe names it, from a loopback hub."""

import functools
import json
import os
import re

import numpy as np
import pytest
from pydantic import ValidationError
from safetensors.numpy import load_file, save

from tests.doubles.hub import HubHandler
from tests.doubles.loopback import serving_http
from trufflebench.sources.models import HUB_VARIABLE, HubModel, obtain_hub_model
from trufflebench.support.errors import InputError
from trufflebench.support.locations import CACHE_VARIABLE

OLD, NEW = "a" * 40, "b" * 40
FILES = {"config.json": b"{}", "onnx/model.onnx": b"weights", "tokenizer.json": b"[]"}


class Hub:
    def __init__(self, root):
        self.root, self.requests = root, []

    def publish(self, commit, files):
        """Moves the branch `main` of maker/tiny. Files are served by commit only."""
        listing = {"id": "maker/tiny", "sha": commit, "siblings": [{"rfilename": n} for n in files]}
        served = {f"maker/tiny/resolve/{commit}/{name}": it for name, it in files.items()}
        for revision in ("main", commit):
            served[f"api/models/maker/tiny/revision/{revision}"] = json.dumps(listing).encode()
        for name, content in served.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path / "hub")
    hub.publish(OLD, FILES)

    class Handler(HubHandler):
        def log_request(self, *_):
            hub.requests.append(self.headers)

    with serving_http(functools.partial(Handler, directory=hub.root)) as server:
        monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
        monkeypatch.setenv(HUB_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        yield hub


def obtain(**keys):
    folder, commit = obtain_hub_model(HubModel(repository="maker/tiny", **keys))
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}, commit


def test_a_fetched_model_stays_as_it_was_when_its_branch_moves(hub):
    assert obtain() == (FILES, OLD)
    hub.publish(NEW, {"config.json": b"new"})
    hub.requests.clear()
    assert obtain() == (FILES, OLD)
    assert not hub.requests
    assert obtain(revision=NEW) == ({"config.json": b"new"}, NEW)


def test_globs_choose_the_files(hub):
    assert set(obtain(files=["*.json"])[0]) == {"config.json", "tokenizer.json"}
    assert set(obtain(files=["*.onnx"])[0]) == {"onnx/model.onnx"}


def test_a_model_that_was_changed_in_the_cache_is_fetched_again(hub):
    folder, _ = obtain_hub_model(HubModel(repository="maker/tiny"))
    (folder / "config.json").write_text("edited")
    assert obtain() == (FILES, OLD)


def test_a_container_can_read_it_and_the_hub_gets_no_token(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    previous = os.umask(0o077)
    try:
        folder, _ = obtain_hub_model(HubModel(repository="maker/tiny"))
    finally:
        os.umask(previous)
    assert all(path.stat().st_mode & 0o004 for path in (folder, *folder.rglob("*")))
    assert {headers["Authorization"] for headers in hub.requests} == {None}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"files": ["*.bin"]}, "no file that matches '*.bin' at main. Correct `files`. It has: co"),
        ({"revision": "typo"}, "maker/tiny at typo (HTTP 404). Check its name and revision"),
        ({"convert": "model2vec"}, "no file that matches 'model.safetensors'"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_kept(hub, tmp_path, keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        obtain(**keys)
    assert not list((tmp_path / "cache/models").iterdir())


@pytest.mark.parametrize("name", ["../up", "a/b/c", "https://hub.invalid/a/b", "/models/a"])
def test_a_path_or_an_address_is_no_repository(name):
    with pytest.raises(ValidationError, match="Write it as 'owner/name'"):
        HubModel(repository=name)


def test_a_converted_model_is_the_centred_word_embeddings_with_the_tokenizer(hub):
    table = np.array([[1, 10], [3, 30]], np.float32)
    weights = save({"bert.embeddings.word_embeddings.weight": table, "pooler": table * 2})
    hub.publish(NEW, FILES | {"model.safetensors": weights})
    folder, _ = obtain_hub_model(HubModel(repository="maker/tiny", convert="model2vec"))
    [(name, centred)] = load_file(folder / "model.safetensors").items()
    assert (name, centred.tolist()) == ("embeddings", [[-1, -10], [1, 10]])
    assert set(os.listdir(folder)) == {"config.json", "model.safetensors", "tokenizer.json"}
    unconverted, _ = obtain(files=["model.safetensors", "tokenizer.json"])
    assert unconverted["model.safetensors"] == weights


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (save({"wte.weight": np.zeros((2, 2))}), "maker/tiny has 0 tensors named word_embeddings"),
        (b"a pointer to a large file", "cannot read model.safetensors of maker/tiny"),
    ],
    ids=["another family", "no tensors"],
)
def test_a_model_that_cannot_be_converted_is_named(hub, weights, message):
    hub.publish(NEW, FILES | {"model.safetensors": weights})
    with pytest.raises(InputError, match=message):
        obtain(convert="model2vec")
