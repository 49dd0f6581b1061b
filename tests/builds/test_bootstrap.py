"""How a bootstrap fails. One that succeeds underlies test_images.py on an empty engine."""

import functools
import http.server
import shutil
import subprocess
import uuid

import pytest

from tests.doubles.loopback import serving_http
from trufflebench.builds import bootstrap, host_settings
from trufflebench.builds.bootstrap import bootstrap_base
from trufflebench.builds.engine import find_image
from trufflebench.builds.work_log import WorkLog
from trufflebench.support.errors import InputError

needs_debian_tools = pytest.mark.skipif(
    not (shutil.which("apt-get") and host_settings.DEBIAN_KEYRING.exists()),
    reason="this host has no apt, or lacks Debian's keyring",
)


def test_a_host_without_apt_is_told_the_other_ways(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"no apt-get.*docker load.*base_image"):
        bootstrap_base(None, "unused")


@needs_debian_tools
def test_a_host_without_a_mirror_is_told_to_name_one(monkeypatch):
    monkeypatch.setattr(host_settings, "debian_sources", lambda releases: {})
    with pytest.raises(InputError, match=r"no Debian mirror\. Set TRUFFLEBENCH_DEBIAN_MIRROR"):
        bootstrap_base(None, "unused")


@needs_debian_tools
def test_a_mirror_that_debian_did_not_sign_is_refused(monkeypatch, tmp_path):
    (tmp_path / "dists/trixie").mkdir(parents=True)
    (tmp_path / "dists/trixie/Release").write_text("Codename: trixie\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with serving_http(handler) as server:
        mirror = f"http://me:hunter2@127.0.0.1:{server.server_port}"
        monkeypatch.setenv("TRUFFLEBENCH_DEBIAN_MIRROR", mirror)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(host_settings, "apt_options", list)
        with pytest.raises(InputError, match="is not signed") as raised:
            bootstrap_base(None, "unused")
    assert "hunter2" not in str(raised.value)


@pytest.fixture
def seed_name(monkeypatch, tmp_path):
    """Makes the seed one package: the host's shell, in the folders from before /usr was merged."""
    libraries = subprocess.check_output(["ldd", "/bin/sh"], text=True).split()
    root = tmp_path / "package"
    for path in ["/bin/sh", *(word for word in libraries if word.startswith("/"))]:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    (root / "DEBIAN").mkdir()
    (root / "DEBIAN").chmod(0o755)
    (root / "DEBIAN/control").write_text("Package: shell\nVersion: 1\nArchitecture: all\n")
    package = tmp_path / "shell.deb"
    subprocess.run(
        ["dpkg-deb", "-Znone", "--root-owner-group", "--build", root, package], check=True
    )
    monkeypatch.setattr(bootstrap, "download_essential_packages", lambda *_: [package])
    identifier = uuid.uuid4()
    monkeypatch.setattr(uuid, "uuid4", lambda: identifier)
    return f"trufflebench-seed-{identifier.hex}"


def assert_nothing_is_left(engine, seed_name):
    assert engine.api.containers(all=True, filters={"name": seed_name}) == []
    assert find_image(engine, seed_name) is None
    assert find_image(engine, f"{seed_name}-result") is None


@needs_debian_tools
@pytest.mark.docker
def test_a_failed_installation_shows_its_log_and_leaves_nothing(engine, seed_name, monkeypatch):
    monkeypatch.setattr(
        bootstrap, "_INSTALL_SCRIPT", "test -L /bin; echo /usr/bin/* /debs/*; exit 1"
    )
    with pytest.raises(InputError, match=r"(?s)cannot install.*/usr/bin/sh /debs/shell\.deb"):
        bootstrap_base(engine, f"{seed_name}-result")
    assert_nothing_is_left(engine, seed_name)


@needs_debian_tools
@pytest.mark.docker
@pytest.mark.slow
def test_ctrl_c_during_installation_leaves_nothing(engine, seed_name, monkeypatch):
    def interrupt_once_started(_, output):
        if output == "started\n":
            raise KeyboardInterrupt

    monkeypatch.setattr(WorkLog, "add", interrupt_once_started)
    monkeypatch.setattr(bootstrap, "_INSTALL_SCRIPT", "echo started; while :; do :; done")
    with pytest.raises(KeyboardInterrupt):
        bootstrap_base(engine, f"{seed_name}-result")
    assert_nothing_is_left(engine, seed_name)
