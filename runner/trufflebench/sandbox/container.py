"""One locked-down container for each pass."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
import psutil
from docker.errors import APIError, DockerException, NotFound
from docker.types import DeviceRequest, LogConfig
from requests import RequestException

from trufflebench import progress
from trufflebench.builds.jobs import NOBODY, calling_user, is_rootless
from trufflebench.errors import ArmError
from trufflebench.formats.events import SandboxKind, SandboxRecord
from trufflebench.locations import cache_directory, scratch_directory
from trufflebench.sandbox.attachment import Attachment
from trufflebench.sandbox.connection import Connection, SandboxLostError
from trufflebench.sandbox.interface import (
    OUT_OF_MEMORY,
    PYTHON_FLAGS,
    Mount,
    Sandbox,
    Spec,
    stage_tools,
)
from trufflebench.sources.tree import every_path
from trufflebench.telemetry.cgroups import Cgroup
from trufflebench.telemetry.processes import SubjectProcesses

SANDBOX_LABEL = "trufflebench.sandbox"

_PYTHON = "/usr/bin/python3"
_PATH = "/usr/local/bin:/usr/bin:/bin"
_TOOLS = "/probe"
_REMOVAL_SECONDS = 30


class DockerBackend:
    kind: SandboxKind = "docker"

    def __init__(self, client: docker.DockerClient) -> None:
        self.client = client
        self._engine: dict[str, Any] = client.info()
        # The caller, since another user's /proc entries would be closed to the controller.
        self._user = calling_user(client)
        self._hands_over_files = os.getuid() == 0 and not is_rootless(client)
        if self._hands_over_files:
            self._user = f"{NOBODY}:{NOBODY}"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        # Not under /tmp, which the engine need not share with the controller.
        with scratch_directory(cache_directory("scratch"), "pass-") as path:
            yield path

    def path_of(self, mount: Mount) -> str:
        return mount.target

    @contextmanager
    def start(self, spec: Spec) -> Iterator[Sandbox]:
        with self.scratch() as tools:
            mounts = [*spec.mounts, *self._stage(tools, spec)]
            name = f"trufflebench-{tools.name}"  # known before it exists, so Ctrl-C cannot lose it
            began = time.time()
            try:
                with starting_errors():
                    container_id = self._create(name, spec, mounts)
                    attachment = Attachment(self.client, container_id)
                with closing(attachment):
                    with starting_errors():
                        self.client.api.start(container_id)
                        connection = Connection(attachment)
                        details = self.client.api.inspect_container(container_id)
                    yield Sandbox(
                        self._record(details),
                        _find_processes(details["State"]["Pid"], connection.pid_namespace),
                        _PYTHON,
                        connection,
                        {"PATH": _PATH, **spec.environment},
                        _TOOLS,
                    )
            except SandboxLostError as error:
                if self._ran_out_of_memory(name, began):
                    raise ArmError(OUT_OF_MEMORY) from error
                raise
            finally:
                self.remove(name)

    def check_engine(self) -> None:
        try:
            self.client.ping()
        except (DockerException, RequestException) as error:
            raise ArmError(f"the Docker engine went away: {error}") from error

    def _ran_out_of_memory(self, name: str, since: float) -> bool:
        """By the engine's events, since a container that has ended is already removed."""
        with suppress(DockerException, RequestException):
            until = int(time.time()) + 2  # the event may come just after the end of the stream
            wanted: dict[str, Any] = {"container": name, "event": "oom"}
            with closing(self.client.events(int(since), until, wanted)) as events:
                return any(events)
        return False

    def _stage(self, tools: Path, spec: Spec) -> list[Mount]:
        home = spec.environment.get("HOME", "/tmp")
        (tools / "passwd").write_text(f"subject:x:{self._user}::{home}:/bin/sh\n")
        stage_tools(tools)
        for mount in spec.mounts:
            if mount.writable and self._hands_over_files:
                for path in every_path(mount.source):
                    os.lchown(path, NOBODY, NOBODY)
        return [Mount(tools, _TOOLS), Mount(tools / "passwd", "/etc/passwd")]

    def _create(self, name: str, spec: Spec, mounts: Sequence[Mount]) -> str:
        assert spec.image_id
        host_config = self.client.api.create_host_config(
            auto_remove=True,  # the probe ends with its stdin: a killed run leaves nothing
            cap_drop=["ALL"],
            cgroupns="private",
            device_requests=self._gpu_requests(spec.gpus),
            init=True,
            log_config=LogConfig(type="none"),
            mem_limit=spec.limits.memory_bytes,
            memswap_limit=spec.limits.memory_bytes,  # swapped-out pages would hide from RSS
            mounts=[_bind(mount) for mount in mounts],
            nano_cpus=round(spec.limits.cpus * 1e9) if spec.limits.cpus else None,
            network_mode="none",
            pids_limit=spec.limits.pids,
            read_only=True,
            security_opt=["no-new-privileges"],
            tmpfs={"/tmp": "mode=1777"},
        )
        created = self.client.api.create_container(
            spec.image_id,
            entrypoint=[_PYTHON, *PYTHON_FLAGS, f"{_TOOLS}/probe.py"],
            name=name,
            hostname="sandbox",
            user=self._user,
            working_dir="/",
            stdin_open=True,
            labels={SANDBOX_LABEL: str(os.getpid())},
            host_config=host_config,
            use_config_proxy=False,
        )
        return str(created["Id"])

    def _gpu_requests(self, uuids: Sequence[str]) -> list[DeviceRequest]:
        if not uuids:
            return []
        # CDI where it is set up: unlike the older hook, it survives a reload of systemd.
        names = [f"nvidia.com/gpu={uuid}" for uuid in uuids]
        if {device["ID"] for device in self._engine.get("DiscoveredDevices") or ()} >= set(names):
            return [DeviceRequest(driver="cdi", device_ids=names)]
        return [DeviceRequest(device_ids=list(uuids), capabilities=[["gpu", "compute", "utility"]])]

    def _record(self, details: dict[str, Any]) -> SandboxRecord:
        """The limits as the engine applied them: it drops those that the kernel lacks."""
        applied = details["HostConfig"]
        return SandboxRecord(
            kind=self.kind,
            isolation_enforced=True,
            user=details["Config"]["User"],
            container_id=details["Id"],
            memory_limit_bytes=applied["Memory"] or None,
            cpu_limit=applied["NanoCpus"] / 1e9 or None,
            pid_limit=applied["PidsLimit"] or None,
        )

    def remove(self, name: str) -> None:
        deadline = time.monotonic() + _REMOVAL_SECONDS
        try:
            while time.monotonic() < deadline:
                try:
                    return self.client.api.remove_container(name, force=True)
                except NotFound:
                    return None
                except APIError:  # the engine's own removal is under way
                    time.sleep(0.02)
        except (DockerException, RequestException):
            pass
        return progress.log.warning("%s may be left behind. Run `docker rm -f %s`.", name, name)


def _bind(mount: Mount) -> Any:
    return {
        "Type": "bind",
        "Source": str(mount.source),
        "Target": mount.target,
        "ReadOnly": not mount.writable,
        "BindOptions": {"NonRecursive": True},  # older engines leave a nested mount writable
    }


@contextmanager
def starting_errors() -> Iterator[None]:
    try:
        yield
    except (DockerException, RequestException) as error:
        cause = str(getattr(error, "explanation", None) or error)
        if "device driver" in cause:
            cause += ". Install the NVIDIA Container Toolkit, and restart Docker."
        raise ArmError(f"the container could not start: {cause}") from error


def _find_processes(init_pid: int, pid_namespace: str) -> SubjectProcesses | None:
    """None if the engine's PIDs are not ours, as with Docker Desktop."""
    with suppress(OSError, psutil.Error, ValueError):
        [probe] = psutil.Process(init_pid).children()
        if os.readlink(f"/proc/{probe.pid}/ns/pid") == pid_namespace:
            # The container's own view, which is right whatever cgroup namespace we are in.
            cgroup = Cgroup.holding_only(
                Path(f"/proc/{probe.pid}/root/sys/fs/cgroup"), {init_pid, probe.pid}
            )
            return SubjectProcesses(probe.pid, cgroup, init_pid)
    return None
