"""Which base is chosen, against a stand-in for the engine: no registry is ever asked."""

import json
from types import SimpleNamespace

import pytest
from docker.errors import APIError, ImageNotFound

from trufflebench.builds import base_images
from trufflebench.builds.base_images import resolve_base
from trufflebench.builds.debian_releases import DEFAULT_BASE, DEFAULT_RELEASE
from trufflebench.support.errors import InputError

BOOTSTRAP_TAG = DEFAULT_RELEASE.bootstrap_tag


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

    def pull(self, tag, auth_config, **_):
        self.pulls.append(tag)
        self.login = auth_config
        if self.registry is None:
            raise APIError("500", explanation="no such host")
        if tag not in self.registry:
            return [{"status": "Pulling"}, {"errorDetail": {"message": "manifest unknown"}}]
        self.local[tag] = f"pulled {tag}"
        return [{"status": "Downloaded"}]


@pytest.fixture(autouse=True)
def _instant_bootstrap(monkeypatch, tmp_path):
    monkeypatch.delenv("TRUFFLEBENCH_PULL", raising=False)
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setattr(
        base_images,
        "bootstrap_base",
        lambda engine, tag, release: engine.local.update({tag: f"new {release.codename}"}),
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


@pytest.mark.parametrize("codename", ["bookworm", "trixie", "forky"])
def test_without_a_registry_debian_is_bootstrapped_under_our_name_and_says_so(caplog, codename):
    engine = FakeEngine()
    assert resolve_base(engine, f"debian:{codename}-slim") == f"new {codename}"
    assert list(engine.local) == [f"trufflebench-base:{codename}"]
    assert "cannot be pulled (no such host), so an equivalent is bootstrapped" in caplog.text


def test_pulling_can_be_forbidden(monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_PULL", "never")
    engine = FakeEngine(registry=[DEFAULT_BASE])
    assert resolve_base(engine, DEFAULT_BASE) == "new trixie"
    assert engine.pulls == []


def test_a_misspelt_policy_pulls_nothing(monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_PULL", "no")
    with pytest.raises(InputError, match="TRUFFLEBENCH_PULL is 'no'"):
        resolve_base(FakeEngine(registry=[DEFAULT_BASE]), DEFAULT_BASE)


def test_another_base_is_never_bootstrapped():
    with pytest.raises(InputError, match=r"ours:1 .* \(manifest unknown\)\. Correct base_image"):
        resolve_base(FakeEngine([BOOTSTRAP_TAG], registry=[]), "ours:1")


@pytest.fixture
def install_helper(tmp_path, monkeypatch):
    """Docker's config names a helper, which is absent until this installs it."""
    config = {"credsStore": "made-up", "credHelpers": {"other.invalid": "never-needed"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(script):
        (tmp_path / "docker-credential-made-up").write_text(f"#!/bin/sh\n{script}")
        (tmp_path / "docker-credential-made-up").chmod(0o755)

    return install


def test_a_pull_sends_the_login_for_its_own_registry(install_helper):
    install_helper("""read -r host; printf '{"Username": "me", "Secret": "for %s"}' "$host" """)
    engine = FakeEngine(registry=["ours.invalid:5000/base:1"])
    resolve_base(engine, "ours.invalid:5000/base:1")
    assert engine.login["Password"] == "for ours.invalid:5000"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("script", [None, "echo locked; exit 1", "echo nonsense", "echo {}"])
def test_without_a_working_helper_the_pull_is_anonymous(install_helper, script):
    if script:
        install_helper(script)
    engine = FakeEngine(registry=[DEFAULT_BASE])
    assert (resolve_base(engine, DEFAULT_BASE), engine.login) == (f"pulled {DEFAULT_BASE}", {})
    with pytest.raises(InputError, match="no login was sent, since docker-credential-made-up"):
        resolve_base(engine, "private:1")
