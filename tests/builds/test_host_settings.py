import configparser
import functools
import http.server
import os
import shutil
import subprocess
import sys

import pytest

from tests.doubles.loopback import serving_http
from trufflebench.builds import host_settings
from trufflebench.builds.debian_releases import TRIXIE
from trufflebench.support.errors import InputError

DEB = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
DEAD_PROXY = "http://127.0.0.1:1"


@pytest.fixture(autouse=True)
def _no_named_mirror(monkeypatch):
    monkeypatch.delenv("TRUFFLEBENCH_DEBIAN_MIRROR", raising=False)
    monkeypatch.delenv("TRUFFLEBENCH_DEBIAN_SECURITY_MIRROR", raising=False)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The address of a server of tmp_path, whose folder debian is the named mirror."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with serving_http(handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("TRUFFLEBENCH_DEBIAN_MIRROR", f"{address}/debian/")
        monkeypatch.setenv("http_proxy", DEAD_PROXY)
        yield address


@pytest.fixture
def apt_root(tmp_path, monkeypatch):
    """The apt configuration of a Debian 13 host. Nothing is ever fetched from its sources."""
    if not shutil.which("apt-get"):
        pytest.skip("this host has no apt")
    (tmp_path / "etc/apt").mkdir(parents=True)
    (tmp_path / "var/lib/apt/lists").mkdir(parents=True)
    (tmp_path / "status").touch()
    (tmp_path / "apt.conf").write_text(
        f'Dir "{tmp_path}/"; Dir::State::status "{tmp_path}/status"; Dir::Cache "{tmp_path}";\n'
        'Acquire::Check-Date "false"; Acquire::http::Proxy "http://127.0.0.1:3142";\n'
        'Acquire::http::Proxy-Auto-Detect "/bin/true"; DPkg::Post-Invoke { "true"; };\n'
    )
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.setattr(
        "platform.freedesktop_os_release", lambda: {"ID": "debian", "VERSION_CODENAME": "trixie"}
    )
    return tmp_path


def test_the_hosts_debian_archives_are_asked_for_our_release(apt_root):
    (apt_root / "etc/apt/sources.list").write_text(
        "deb http://vendor.invalid/apt trixie main\n"
        "deb file:/srv/debian trixie main\n"
        "deb http://me:secret@mirror.invalid/debian trixie main contrib\n"
        "deb http://mirror.invalid/security trixie-security main\n"
        "deb http://mirror.invalid/debian trixie-backports main\n"
    )
    lists = apt_root / "var/lib/apt/lists"
    (lists / "vendor.invalid_apt_dists_trixie_Release").write_text("Origin: A Vendor\n")
    (lists / "vendor.invalid_apt_dists_trixie_main_binary-all_Packages").touch()
    assert host_settings.debian_sources()["bookworm"] == [
        f"{DEB} http://me:secret@mirror.invalid/debian/ bookworm main",
        f"{DEB} http://mirror.invalid/security/ bookworm-security main",
    ]


def test_another_distributions_archive_is_not_taken_for_debians(apt_root, monkeypatch):
    (apt_root / "etc/apt/sources.list").write_text("deb http://mirror.invalid/ubuntu noble main")
    monkeypatch.setattr(
        "platform.freedesktop_os_release", lambda: {"ID": "ubuntu", "VERSION_CODENAME": "noble"}
    )
    assert host_settings.debian_sources() == {}


def test_apt_options_that_name_the_hosts_programs_stay_behind(apt_root):
    assert sorted(host_settings.apt_options()) == [
        'Acquire::Check-Date "false";',
        'Acquire::http::Proxy "http://127.0.0.1:3142";',
    ]


def test_a_named_mirror_brings_the_security_suites_that_lie_beside_it(mirror, tmp_path):
    (tmp_path / "debian-security/dists/trixie-security").mkdir(parents=True)
    (tmp_path / "debian-security/dists/trixie-security/InRelease").touch()
    sources = host_settings.debian_sources()
    assert sources["trixie"] == [
        f"{DEB} {mirror}/debian/ trixie main",
        f"{DEB} {mirror}/debian-security trixie-security main",
    ]
    assert sources["bookworm"] == [f"{DEB} {mirror}/debian/ bookworm main"]


def test_a_mirror_is_asked_only_about_the_release_in_use(mirror, monkeypatch):
    asked = []
    monkeypatch.setattr(host_settings, "_security_beside", lambda _, name: asked.append(name))
    host_settings.settings_files([TRIXIE])
    assert asked == ["trixie"]


def test_the_security_mirror_can_be_named(mirror, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_DEBIAN_SECURITY_MIRROR", f"{mirror}/patches")
    assert host_settings.settings_files()["debian-trixie.list"].decode().splitlines() == [
        f"{DEB} {mirror}/debian/ trixie main",
        f"{DEB} {mirror}/patches trixie-security main",
    ]


def test_a_security_mirror_alone_is_not_ignored_on_another_distribution(monkeypatch):
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: {"ID": "fedora"})
    monkeypatch.setenv("TRUFFLEBENCH_DEBIAN_SECURITY_MIRROR", "http://127.0.0.1:1/patches")
    with pytest.raises(InputError, match="needs TRUFFLEBENCH_DEBIAN_MIRROR"):
        host_settings.debian_sources()


@pytest.mark.parametrize("name", ["DEBIAN_MIRROR", "DEBIAN_SECURITY_MIRROR"])
def test_a_mirror_that_is_no_address_is_refused(monkeypatch, name):
    monkeypatch.setenv(f"TRUFFLEBENCH_{name}", "/srv/debian")
    with pytest.raises(InputError, match=f"TRUFFLEBENCH_{name} is '/srv/debian'"):
        host_settings.debian_sources()


def test_pip_and_apt_get_the_hosts_index_and_certificates(tmp_path, monkeypatch):
    (tmp_path / "ca.pem").write_text("our authority")
    monkeypatch.setenv("PIP_CERT", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("PIP_INDEX_URL", "https://index.invalid/simple")
    monkeypatch.setenv("PIP_TRUSTED_HOST", "index.invalid")
    files = host_settings.settings_files()
    pip = configparser.RawConfigParser()
    pip.read_string(files["pip.conf"].decode())
    assert pip["global"]["index-url"] == "https://index.invalid/simple"
    assert pip["global"]["trusted-host"] == "index.invalid"
    assert pip["global"]["cert"] == "/build/ca-bundle.crt"
    assert b'Acquire::https::CaInfo "/build/ca-bundle.crt";' in files["apt.conf"]
    assert files["ca-bundle.crt"] == b"our authority"


def test_an_upper_case_proxy_reaches_apt(monkeypatch):
    monkeypatch.delenv("http_proxy", raising=False)
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:3128")
    assert host_settings.proxy_variables()["http_proxy"] == "http://127.0.0.1:3128"


@pytest.mark.parametrize(
    ("own", "start"), [("*", ["*"]), ("a.invalid", ["a.invalid", "localhost"])]
)
def test_the_users_own_exceptions_to_a_proxy_stay(monkeypatch, own, start):
    monkeypatch.setenv("no_proxy", own)
    assert host_settings.proxy_variables()["NO_PROXY"].split(",")[:2] == start


def test_a_mirror_at_any_loopback_address_is_an_exception(monkeypatch):
    monkeypatch.delenv("no_proxy", raising=False)
    sources = b"deb http://me:x@127.0.1.1:3142/debian\ndeb http://mirror.invalid/debian"
    hosts = host_settings.proxy_variables(sources)["no_proxy"].split(",")
    assert ("127.0.1.1" in hosts, "mirror.invalid" in hosts) == (True, False)


def test_apt_reaches_loopback_past_its_own_proxy(apt_root, mirror, tmp_path):
    (tmp_path / "served").write_text("directly")
    command = ["/usr/lib/apt/apt-helper", "-o", f"Acquire::http::Proxy={DEAD_PROXY}"]
    command += ["-o", "Acquire::http::Proxy-Auto-Detect=", "-o", "APT::Sandbox::User=root"]
    command += ["download-file", f"{mirror}/served", tmp_path / "fetched"]
    subprocess.run(command, env=os.environ | host_settings.proxy_variables(), check=True)
    assert (tmp_path / "fetched").read_text() == "directly"


def test_pip_reaches_loopback_past_its_own_proxy(mirror, tmp_path, monkeypatch):
    (tmp_path / "tiny").mkdir()
    (tmp_path / "tiny/index.html").write_text('<a href="tiny-7.0.tar.gz">tiny-7.0.tar.gz</a>')
    settings = {"PIP_INDEX_URL": mirror, "PIP_PROXY": DEAD_PROXY, "PIP_RETRIES": "0"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "pip.conf").write_bytes(host_settings.settings_files()["pip.conf"])
    variables = host_settings.proxy_variables() | {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf")}
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "index", "versions"]
    assert b"tiny (7.0)" in subprocess.check_output([*command, "tiny"], env=variables)
