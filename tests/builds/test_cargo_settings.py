import tomllib

import pytest

from trufflebench.builds.cargo_settings import settings_files, settings_variables
from trufflebench.support.errors import InputError


@pytest.fixture
def config(tmp_path, monkeypatch):
    (tmp_path / "ca.pem").write_text("certificates")
    monkeypatch.setenv("CARGO_HOME", str(tmp_path))
    monkeypatch.setenv("CARGO_HTTP_CAINFO", str(tmp_path / "ca.pem"))
    return tmp_path / "config.toml"


def passed_on():
    return tomllib.loads(settings_files()["config.toml"].decode())


def test_mirrors_and_certificates_are_passed_on_but_no_compiler_flags(config):
    config.write_text("""
        source.crates-io.replace-with = "our.mirror"
        source."our.mirror".registry = "sparse+http://127.0.0.1:1/index/"
        http = { timeout = 5, multiplexing = false }
        net = { retry = 7, git-fetch-with-cli = true }
        build.rustflags = ["-Ctarget-cpu=native"]
    """)
    assert passed_on() == {
        "source": {
            "crates-io": {"replace-with": "our.mirror"},
            "our.mirror": {"registry": "sparse+http://127.0.0.1:1/index/"},
        },
        "http": {"timeout": 5, "multiplexing": False, "cainfo": "/settings/ca-bundle.crt"},
        "net": {"retry": 7},
    }
    assert settings_files()["ca-bundle.crt"] == b"certificates"


def test_a_vendor_folder_of_the_host_replaces_nothing(config):
    config.write_text('source.crates-io.replace-with = "v"\nsource.v.directory = "/vendor"')
    assert "source" not in passed_on()


def test_only_network_variables_are_passed_on(monkeypatch):
    for name in ("CARGO_NET_RETRY", "CARGO_PROFILE_RELEASE_OPT_LEVEL", "https_proxy"):
        monkeypatch.setenv(name, "1")
    variables = settings_variables(settings_files())
    assert (variables["CARGO_NET_RETRY"], variables["https_proxy"]) == ("1", "1")
    assert "CARGO_PROFILE_RELEASE_OPT_LEVEL" not in variables


def test_a_broken_config_is_named(config):
    config.write_text("[source")
    with pytest.raises(InputError, match=f"cannot read cargo's settings in {config}"):
        settings_files()
