"""What only a container promises, as seen from inside a real one."""

import os

import psutil
import pytest

from tests.sandbox.commands import python, shell
from trufflebench.builds.images import runtime_image
from trufflebench.builds.jobs import run_job
from trufflebench.sandbox.container import SANDBOX_LABEL, DockerBackend
from trufflebench.sandbox.interface import ContainerConfig, Mount, Spec
from trufflebench.support.errors import ArmError
from trufflebench.telemetry.processes import Cgroup

pytestmark = [pytest.mark.docker, pytest.mark.parametrize("sandbox_kind", ["docker"])]


def test_the_corpus_and_the_root_cannot_be_written(start, tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    (corpus / "a.rs").write_text("original")
    for path in (corpus, corpus / "a.rs"):
        path.chmod(0o777)  # so that only the mount can refuse
    with start([Mount(corpus, "/corpus/a")]) as sandbox:
        assert shell(sandbox, "cat /corpus/a/a.rs").stdout == b"original"
        for attempt in ("echo x > /corpus/a/a.rs", "touch /corpus/a/new", "touch /var/tmp/new"):
            assert b"Read-only file system" in shell(sandbox, attempt).stderr
    assert [(it.name, it.read_text()) for it in corpus.iterdir()] == [("a.rs", "original")]


def test_there_is_no_network_but_its_own_loopback(sandbox):
    up = shell(sandbox, "grep -l '0x.*[13579bdf]$' /sys/class/net/*/flags").stdout
    assert up == b"/sys/class/net/lo/flags\n"
    assert shell(sandbox, "tail -n +2 /proc/net/route").stdout == b""
    own = shell(sandbox, "readlink /proc/self/ns/net").stdout.decode().strip()
    assert own != os.readlink("/proc/self/ns/net")


def test_its_user_is_unprivileged_and_has_a_passwd_entry(start):
    with start(environment={"HOME": "/arm/home"}) as sandbox:
        user = python(sandbox, "import os, pwd; print(*pwd.getpwuid(os.getuid())[2:6:3])").stdout
        status = shell(sandbox, "grep -E '^(CapBnd|NoNewPrivs)' /proc/self/status").stdout
    assert user.split() == [str(os.getuid() or 65534).encode(), b"/arm/home"]
    assert status.split() == [b"CapBnd:", b"0" * 16, b"NoNewPrivs:", b"1"]


def test_it_and_a_job_have_the_callers_groups_but_not_the_sockets(
    engine, monkeypatch, sandbox_kind
):
    socket = engine.api.get_adapter(engine.api.base_url).socket_path
    monkeypatch.setattr(os, "getgroups", lambda: [os.getgid(), os.stat(socket).st_gid, 4321])
    image = runtime_image(engine).id
    with DockerBackend(engine).start(
        Spec([], {}, ContainerConfig(memory=1 << 30, pids=99), image)
    ) as sandbox:
        said = [shell(sandbox, "id -G").stdout.decode()]
    run_job(engine, image, ["id", "-G"], said.append)
    assert [line.split()[1:] for line in said] == [["4321"]] * 2
    assert sandbox.record.groups == [4321]


def test_a_rootless_engine_is_given_no_group(engine, monkeypatch, sandbox_kind):
    monkeypatch.setattr(os, "getgroups", lambda: [4321])
    monkeypatch.setattr(engine, "info", lambda: {"SecurityOptions": ["name=rootless"]})
    assert DockerBackend(engine).lockdown["group_add"] == []


def test_its_processes_are_found_without_reading_the_hosts(start, monkeypatch):
    monkeypatch.delattr(psutil.Process, "children")
    with start() as sandbox:
        assert sandbox.processes.pids() == set()


def test_its_processes_are_found_in_a_cgroup_that_it_shares(start, monkeypatch):
    monkeypatch.setattr(Cgroup, "pids", lambda _: {1, 2, 3})
    with start() as sandbox:
        shell(sandbox, "sleep 60 >/dev/null 2>&1 &")
        assert (sandbox.processes.cgroup, len(sandbox.processes.pids())) == (None, 1)


def test_its_limits_are_recorded_and_it_is_removed(start, engine):
    with start(memory=300 << 20) as sandbox:
        record = sandbox.record
        container = engine.containers.get(record.container_id)
    assert (record.memory_limit_bytes, record.pid_limit) == (300 << 20, 256)
    assert container.attrs["HostConfig"]["LogConfig"]["Type"] == "none"
    assert container.labels[SANDBOX_LABEL] == str(os.getpid())
    assert engine.containers.list(all=True, filters={"id": record.container_id}) == []


def test_running_out_of_memory_costs_the_call_and_is_counted(start):
    with start(memory=64 << 20) as sandbox:
        assert python(sandbox, "held = b'x' * (200 << 20)").return_code == -9
        assert sandbox.processes.cgroup.memory().oom_kills == 1


def test_a_container_that_cannot_start_is_removed(start, engine, tmp_path):
    with pytest.raises(ArmError, match="could not start"), start([Mount(tmp_path / "typo", "/a")]):
        pass
    assert not (tmp_path / "typo").exists()
    with (
        pytest.raises(ArmError, match="could not start"),
        start(gpus=["GPU-00000000-0000-0000-0000-000000000000"]),
    ):
        pass
    ours = {"label": f"{SANDBOX_LABEL}={os.getpid()}"}
    assert engine.containers.list(all=True, filters=ours) == []


def test_one_that_may_go_later_has_no_process_left_and_is_gone_before_the_next_is_used(
    backend, start, engine
):
    def exists(sandbox):
        return bool(engine.api.containers(all=True, filters={"id": sandbox.record.container_id}))

    with backend.overlapping():
        with start() as first:
            shell(first, "(trap '' TERM; exec sleep 600) >/dev/null 2>&1 &")
            [daemon] = map(psutil.Process, first.processes.pids())
        assert not daemon.is_running()
        with start() as second:
            assert not exists(first)
    assert not exists(second)
