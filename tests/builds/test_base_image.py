"""Which base is chosen, against a stand-in for the engine: no registry is ever asked."""

from types import SimpleNamespace

import pytest
from docker.errors import APIError, ImageNotFound

from trufflebench.builds import base_image
from trufflebench.builds.base_image import BOOTSTRAP_TAG, DEFAULT_BASE, resolve_base
from trufflebench.errors import InputError


class FakeEngine:
    def __init__(self, local=(), registry=None):
        self.local = {tag: f"local {tag}" for tag in local}
        self.registry = registry  # the tags that it serves; None where it cannot be reached
        self.pulls = []
        self.images = SimpleNamespace(get=self.get)
        self.api = SimpleNamespace(pull=self.pull)

    def get(self, tag):
        if tag not in self.local:
            raise ImageNotFound(tag)
        return self.local[tag]

    def pull(self, tag, **_):
        self.pulls.append(tag)
        if self.registry is None:
            raise APIError("500", explanation="no such host")
        if tag not in self.registry:
            return [{"status": "Pulling"}, {"error": "manifest unknown"}]
        self.local[tag] = f"pulled {tag}"
        return [{"status": "Downloaded"}]


@pytest.fixture(autouse=True)
def _instant_bootstrap(monkeypatch, tmp_path):
    monkeypatch.delenv("TRUFFLEBENCH_PULL", raising=False)
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(
        base_image, "bootstrap_base", lambda engine, tag: engine.local.update({tag: f"new {tag}"})
    )


@pytest.mark.parametrize(
    ("local", "expected", "pulls"),
    [
        ([DEFAULT_BASE, BOOTSTRAP_TAG], f"local {DEFAULT_BASE}", []),
        ([BOOTSTRAP_TAG], f"local {BOOTSTRAP_TAG}", []),
        ([], f"pulled {DEFAULT_BASE}", [DEFAULT_BASE]),
    ],
)
def test_a_local_base_comes_first_then_an_earlier_bootstrap_then_a_pull(local, expected, pulls):
    engine = FakeEngine(local, registry=[DEFAULT_BASE])
    assert resolve_base(engine, DEFAULT_BASE) == expected
    assert engine.pulls == pulls


def test_without_a_registry_the_default_is_bootstrapped_under_our_name_and_says_so(caplog):
    engine = FakeEngine()
    assert resolve_base(engine, DEFAULT_BASE) == "new trufflebench-base:bookworm"
    assert DEFAULT_BASE not in engine.local
    assert "cannot be pulled (no such host), so an equivalent is bootstrapped" in caplog.text


def test_pulling_can_be_forbidden(monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_PULL", "never")
    engine = FakeEngine(registry=[DEFAULT_BASE])
    assert resolve_base(engine, DEFAULT_BASE) == f"new {BOOTSTRAP_TAG}"
    assert engine.pulls == []


def test_a_misspelt_policy_pulls_nothing(monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_PULL", "no")
    with pytest.raises(InputError, match="TRUFFLEBENCH_PULL is 'no'"):
        resolve_base(FakeEngine(registry=[DEFAULT_BASE]), DEFAULT_BASE)


def test_another_base_is_never_bootstrapped():
    with pytest.raises(InputError, match=r"ours:1 .* \(manifest unknown\)\. Correct base_image"):
        resolve_base(FakeEngine([BOOTSTRAP_TAG], registry=[]), "ours:1")
