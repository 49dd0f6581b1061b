import grp
import hashlib
import json
import os
import pwd
import socket

import pytest

from trufflebench.builds.engine import connect
from trufflebench.support.errors import InputError


@pytest.fixture
def docker_config(monkeypatch, tmp_path):
    """An empty client configuration, in place of the user's."""
    for variable in ("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text("{}")
    return tmp_path


def use_context(docker_config, name, host):
    (docker_config / "config.json").write_text(json.dumps({"currentContext": name}))
    meta = docker_config / "contexts/meta" / hashlib.sha256(name.encode()).hexdigest() / "meta.json"
    meta.parent.mkdir(parents=True)
    meta.write_text(
        json.dumps({"Name": name, "Metadata": {}, "Endpoints": {"docker": {"Host": host}}})
    )
    return meta


def refusal():
    with pytest.raises(InputError, match="--sandbox local") as raised:
        connect()
    return str(raised.value)


@pytest.mark.docker
def test_the_client_reaches_a_linux_engine(engine):
    assert engine.version()["Os"] == "linux"


def test_a_missing_socket_is_named_and_docker_host_wins_over_the_context(
    docker_config, monkeypatch
):
    use_context(docker_config, "other", f"unix://{docker_config}/b")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{docker_config}/a")
    assert f"unix://{docker_config}/a (from DOCKER_HOST): there is no such socket" in refusal()


def test_the_current_context_is_used(docker_config):
    use_context(docker_config, "rootless", f"unix://{docker_config}/b")
    assert "/b (from the context 'rootless'): there is no such socket" in refusal()


def test_an_unknown_context_does_not_fall_back_to_the_default(docker_config, monkeypatch):
    monkeypatch.setenv("DOCKER_CONTEXT", "mistyped")
    assert "context 'mistyped' does not exist" in refusal()


def test_a_corrupt_context_is_named(docker_config):
    use_context(docker_config, "broken", f"unix://{docker_config}/b").write_text("{")
    assert "cannot read the Docker context 'broken'" in refusal()


def test_a_stopped_engine_is_told_from_a_missing_one(docker_config, monkeypatch):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{not_listening.getsockname()[1]}")
        assert "the connection was refused. Start the engine" in refusal()


@pytest.fixture
def forbidden_socket(docker_config, monkeypatch):
    def deny(*_):  # file modes would not stop root
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(socket.socket, "connect", deny)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{docker_config}/a")


@pytest.mark.parametrize(
    ("is_listed", "is_active", "advice"),
    [
        (False, False, "Join the docker group"),
        (True, False, "You joined the docker group after this login began"),
        (True, True, "You are in the docker group, so check the socket's owner"),
    ],
)
def test_only_a_stranger_is_told_to_join_the_docker_group(
    forbidden_socket, monkeypatch, is_listed, is_active, advice
):
    members = [pwd.getpwuid(os.getuid()).pw_name] * is_listed
    monkeypatch.setattr(grp, "getgrnam", lambda name: grp.struct_group((name, "x", 987, members)))
    monkeypatch.setattr(os, "getgroups", lambda: [987] * is_active)
    message = refusal()
    assert f"permission denied. {advice}" in message
    assert ("usermod" in message) is not is_listed


@pytest.mark.parametrize("is_there", [True, False], ids=["forbidden", "absent"])
def test_under_compose_the_fix_is_to_name_the_socket(docker_config, monkeypatch, request, is_there):
    if is_there:
        request.getfixturevalue("forbidden_socket")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{docker_config}/a")
    monkeypatch.setattr("trufflebench.builds.engine._COMPOSE_URL", os.environ["DOCKER_HOST"])
    message = refusal()
    assert "set TRUFFLEBENCH_DOCKER_SOCKET" in message
    assert "rootless" in message
    assert "docker group" not in message


@pytest.mark.parametrize(
    "host", ["ssh://me:secret@gpu.invalid", "ssh://localhost", "tcp://gpu.invalid:2375"]
)
def test_a_remote_engine_is_refused_without_being_contacted(docker_config, monkeypatch, host):
    monkeypatch.setattr("docker.from_env", lambda: pytest.fail("tried to connect"))
    monkeypatch.setenv("DOCKER_HOST", host)
    message = refusal()
    assert "is remote" in message
    assert "secret" not in message
