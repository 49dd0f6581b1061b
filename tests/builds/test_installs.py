"""A tool's packages: what a config may name, and real installs in an image and on the host."""

import hashlib
import os
import subprocess

import pytest
from pydantic import ValidationError

from tests.images import shared_runtime
from trufflebench.builds import host_packages, installs
from trufflebench.builds.installs import (
    Install,
    Installed,
    Packages,
    installed_image,
    installed_on_host,
)
from trufflebench.builds.jobs import run_job
from trufflebench.builds.package_versions import debian_versions, wheel_versions
from trufflebench.support.errors import InputError
from trufflebench.support.locations import CACHE_VARIABLE, cache_directory

SIX_WHEEL = "8abb2f1d86890a2dfb989f9a77cfcfd3e47c2a354b01111771326f8aa26e0254"
SIX_LOCK = f"six==1.16.0 --hash=sha256:{SIX_WHEEL}\n".encode()
WRONG_LOCK = SIX_LOCK.replace(SIX_WHEEL.encode(), hashlib.sha256().hexdigest().encode())
# It depends on any six, so it shows whether the lock's older one is kept.
LOCKED_AND_NAMED = Packages(pip=("python-dateutil==2.9.0.post0",), lock=SIX_LOCK)
THEIR_VERSIONS = {"pip:python-dateutil": "2.9.0.post0", "pip:six": "1.16.0"}
SHOW_SIX = "import dateutil, six; print(six.__version__)"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))


@pytest.mark.parametrize(
    ("manager", "name"),
    [
        ("apt", "g++"),
        ("apt", "codesearch=0.0~hg20120502-3+b19"),
        ("pip", "semble[mcp]==0.7.0"),
        ("pip", "numpy >= 2, < 3; python_version >= '3.12'"),
    ],
)
def test_a_package_may_have_a_version(manager, name):
    assert getattr(Install(**{manager: [name]}), manager) == [name]


@pytest.mark.parametrize(
    ("manager", "name"),
    [
        *(("apt", it) for it in ("ripgrep-", "--yes", "ripgrep ctags", "Ripgrep", "./tool.deb")),
        *(("pip", it) for it in ("-e .", "./tool", "six --pre", "six\nidna")),
        ("pip", "tool @ https://me:made-up@index.invalid/tool.whl"),
    ],
)
def test_an_option_a_path_or_a_removal_is_no_package(manager, name):
    with pytest.raises(ValidationError, match=r"is not a (Debian|Python) package\. Give one name"):
        Install(**{manager: [name]})


def test_the_order_of_a_list_makes_no_other_image(tmp_path):
    one, other = Install(apt=["jq", "bc", "jq"]), Install(apt=["bc", "jq"])
    assert Packages.of(one, tmp_path / "a.toml") == Packages.of(other, tmp_path / "a.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_lock_is_read_from_beside_its_config(tmp_path, encoding):
    (tmp_path / "lock.txt").write_text(SIX_LOCK.decode(), encoding)
    packages = Packages.of(Install(lock="lock.txt"), tmp_path / "bench.toml")
    assert packages.lock == (tmp_path / "lock.txt").read_bytes()


@pytest.mark.parametrize(
    ("name", "message"), [("loose.txt", "holds no hashes"), ("typo.txt", "cannot read .*typo.txt")]
)
def test_a_lock_that_is_missing_or_pins_no_file_is_refused(tmp_path, name, message):
    (tmp_path / "loose.txt").write_text("six==1.16.0\n")
    with pytest.raises(InputError, match=message):
        Packages.of(Install(lock=name), tmp_path / "bench.toml")


def test_versions_are_of_what_is_installed_under_one_spelling():
    listing = "installed ripgrep 14.1.1-1\nconfig-files vim 2:9.1\nnot-installed jq \n"
    assert debian_versions(listing) == {"apt:ripgrep": "14.1.1-1"}
    assert wheel_versions("Ruamel.Yaml_Clib 0.2\n") == {"pip:ruamel-yaml-clib": "0.2"}


def test_no_packages_need_no_engine_and_no_environment():
    runtime = object()
    assert installed_image(None, runtime, Packages()) == (runtime, Installed([], {}))
    assert installed_on_host(Packages()) == Installed([], {})


@pytest.mark.skipif(not os.path.exists("/usr/bin/dpkg"), reason="needs a host with dpkg")
def test_the_host_must_already_have_the_debian_packages():
    version = subprocess.check_output(["dpkg-query", "-Wf", "${Version}", "dpkg"], text=True)
    assert installed_on_host(Packages(apt=(f"dpkg={version}",))).versions == {"apt:dpkg": version}
    with pytest.raises(InputError, match="Run `sudo apt-get install dpkg=0 made-up-tool`"):
        installed_on_host(Packages(apt=("base-files", "dpkg=0", "made-up-tool")))


def test_a_host_without_dpkg_is_pointed_to_docker(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"has no dpkg.* Use the docker sandbox"):
        installed_on_host(Packages(apt=("ripgrep",)))


@pytest.mark.slow
def test_the_host_gets_one_environment_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "elsewhere"))
    installed = installed_on_host(LOCKED_AND_NAMED)
    assert THEIR_VERSIONS.items() <= installed.versions.items()
    python = f"{installed.path[0]}/python3"
    assert subprocess.check_output([python, "-c", SHOW_SIX], text=True) == "1.16.0\n"
    assert not (tmp_path / "elsewhere").exists()
    monkeypatch.setattr(host_packages, "_install", None)
    assert installed_on_host(LOCKED_AND_NAMED) == installed


@pytest.mark.slow
def test_a_wrong_hash_leaves_no_environment_on_the_host():
    with pytest.raises(InputError, match="DO NOT MATCH THE HASHES"):
        installed_on_host(Packages(lock=WRONG_LOCK))
    assert not list(cache_directory("environments").iterdir())


@pytest.mark.slow
@pytest.mark.docker
def test_an_image_holds_its_packages_and_is_made_once(engine, monkeypatch):
    packages = Packages(("jq",), LOCKED_AND_NAMED.pip, LOCKED_AND_NAMED.lock)
    runtime = shared_runtime(engine)
    image, installed = installed_image(engine, runtime, packages)
    assert THEIR_VERSIONS.items() <= installed.versions.items()
    assert {"apt:jq", "apt:libjq1"} <= installed.versions.keys()
    assert not {"apt:ripgrep", "apt:python3-pip"} & installed.versions.keys()
    output = []
    script = f'{installed.path[0]}/python3 -c "{SHOW_SIX}" | jq -R . && test ! -e /build'
    assert run_job(engine, image.id, ["sh", "-c", script], output.append) == 0
    assert output == ['"1.16.0"\n']
    monkeypatch.setattr(installs, "run_job", None)
    assert installed_image(engine, runtime, packages) == (image, installed)


@pytest.mark.slow
@pytest.mark.docker
def test_an_unknown_debian_package_is_named_and_not_read_as_a_pattern(engine):
    with pytest.raises(InputError, match=r"Unable to locate package ripgre\.") as caught:
        installed_image(engine, shared_runtime(engine), Packages(apt=("ripgre.p",)))
    assert "Check the names and versions under `install`" in str(caught.value)
