"""One locked-down container for each pass."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
import psutil
from docker.errors import DockerException
from docker.utils.socket import STDOUT, SocketError, next_frame_header, read_exactly
from requests import RequestException

from trufflebench.builds.jobs import (
    NOBODY,
    calling_user,
    confinement,
    is_rootless,
    temporary_container,
)
from trufflebench.record.events import GpuRoute, SandboxKind, SandboxRecord
from trufflebench.sandbox.connection import Connection, SandboxLostError
from trufflebench.sandbox.gpu_access import RENEW_CDI, cuda_problem, device_request, gpu_routes
from trufflebench.sandbox.interface import (
    OUT_OF_MEMORY,
    PYTHON_FLAGS,
    ContainerConfig,
    Mount,
    Sandbox,
    Spec,
    stage_tools,
)
from trufflebench.sources.tree import every_path
from trufflebench.support import progress
from trufflebench.support.errors import ArmError
from trufflebench.support.locations import cache_directory, scratch_directory
from trufflebench.telemetry.processes import Cgroup, SubjectProcesses

SANDBOX_LABEL = "trufflebench.sandbox"

_PYTHON = "/usr/bin/python3"
_PATH = "/usr/local/bin:/usr/bin:/bin"
_TOOLS = "/probe"

_SNAP_FIX = (
    "starts no container that has no-new-privileges, as all of trufflebench's do. "
    "Remove it (`sudo snap remove docker`), and install Docker Engine from apt."
)
# What to do about a container that does not start, by what the engine, runc or NVIDIA's hook says.
_ADVICE = {
    r"exec .*operation not permitted": f"Docker that was installed as a snap {_SNAP_FIX}",
    r"select device driver|failed to discover GPU vendor": (
        "Install the NVIDIA Container Toolkit, and restart Docker."
    ),
    r"driver/library version mismatch": "The NVIDIA driver was upgraded. Reboot.",
    r"nvidia-container-cli.*(bpf_prog_query|devices\.allow)": (
        "A rootless engine needs "
        "`sudo nvidia-ctk config --set nvidia-container-cli.no-cgroups --in-place`."
    ),
    r"bind source path does not exist": (
        "The engine must find that folder at the same path as trufflebench does. "
        "If it lies in the cache, set TRUFFLEBENCH_CACHE to a folder that both see."
    ),
    r"no space left on device": "Free some of the engine's disk; `trufflebench clean` may help.",
}


class Attachment:
    """A container's stdin, stdout and stderr, which the engine carries over one socket."""

    def __init__(self, client: docker.DockerClient, container_id: str) -> None:
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        self._stream: Any = client.api.attach_socket(container_id, params=streams)
        self._socket = getattr(self._stream, "_sock", self._stream)  # the SDK's wrapper only reads
        self._stderr = b""

    def fileno(self) -> int:
        return int(self._socket.fileno())

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def read(self) -> bytes | None:
        stream, size = next_frame_header(self._socket)
        if size < 0:
            return None
        try:
            data: bytes = read_exactly(self._socket, size)
        except SocketError:
            return None
        if stream == STDOUT:
            return data
        self._stderr += data
        return b""

    def stderr_text(self) -> str:
        return self._stderr.decode(errors="replace")

    def close(self) -> None:
        self._stream._response.close()
        self._socket.close()


class DockerBackend:
    kind: SandboxKind = "docker"

    def __init__(self, client: docker.DockerClient, gpu_route: GpuRoute | None = None) -> None:
        self.client = client
        self.engine: dict[str, Any] = client.info()
        self.gpu_route = gpu_route
        self._leaving: list[ExitStack] | None = None  # what removes each container that has ended
        # It runs as the caller, since the controller cannot read another user's /proc entries.
        self._user = calling_user(client)
        self._hands_over_files = os.getuid() == 0 and not is_rootless(client)
        if self._hands_over_files:
            self._user = f"{NOBODY}:{NOBODY}"
        self.lockdown: dict[str, Any] = confinement(client) | {
            "auto_remove": True,  # it ends with its stdin, so a killed run leaves nothing
            "stdin_open": True,
            "init": True,
            "labels": {SANDBOX_LABEL: str(os.getpid())},
            "security_opt": ["no-new-privileges"],
        }

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        # Not under /tmp, which the engine need not share with the controller.
        with scratch_directory(cache_directory("scratch"), "pass-") as path:
            yield path

    def path_of(self, mount: Mount) -> str:
        return mount.target

    def _is_paused(self, name: str) -> bool:
        try:
            return bool(self.client.api.inspect_container(name)["State"]["Paused"])
        except (DockerException, OSError):
            return False

    @contextmanager
    def start(self, spec: Spec) -> Iterator[Sandbox]:
        with self.scratch() as tools:
            mounts = [*spec.mounts, *self._stage(tools, spec)]
            name, began = f"trufflebench-{tools.name}", time.time()
            route = self._route_to(spec.gpus)
            assert spec.image_id
            try:
                options = self._options(spec, mounts, route)
                with ExitStack() as removal:
                    attached = self.attached(name, spec.image_id, spec.limits, **options)
                    attachment = removal.enter_context(attached)
                    with self._starting_errors():
                        connection = Connection(attachment, lambda: self._is_paused(name))
                        details = self.client.api.inspect_container(name)
                    processes = _find_processes(details["State"]["Pid"], connection.pid_namespace)
                    self._finish_removals()  # so that the engine is idle while anything is measured
                    yield Sandbox(
                        self._record(details, connection, route),
                        processes,
                        _PYTHON,
                        connection,
                        {"PATH": _PATH, **spec.environment},
                        _TOOLS,
                    )
                    if self._leaving is not None and processes and processes.kill_container():
                        self._leaving.append(removal.pop_all())
            except SandboxLostError as error:
                if self._ran_out_of_memory(name, began):
                    raise ArmError(OUT_OF_MEMORY) from error
                raise

    @contextmanager
    def overlapping(self) -> Iterator[None]:
        self._leaving = []
        try:
            yield
        finally:
            self._finish_removals()
            self._leaving = None

    def _finish_removals(self) -> None:
        with suppress(IndexError):  # a pass beside this one took the last
            while self._leaving:
                self._leaving.pop().close()

    @contextmanager
    def attached(
        self, name: str, image_id: str, limits: ContainerConfig, **options: Any
    ) -> Iterator[Attachment]:
        """Start a locked-down container, for the subject or an agent, and yield its streams."""
        options |= self.lockdown | {"mem_limit": limits.memory, "pids_limit": limits.pids}
        with ExitStack() as stack:
            with self._starting_errors():
                creation = temporary_container(self.client, image_id, name, **options)
                container = stack.enter_context(creation)
                attachment = stack.enter_context(closing(Attachment(self.client, name)))
                container.start()
            yield attachment

    def check_gpus(self, spec: Spec) -> None:
        """Find a route by which CUDA works in a container. Every later sandbox takes it."""
        problems: dict[GpuRoute, str] = {}
        for route in gpu_routes(self.engine, spec.gpus):
            self.gpu_route = route
            try:
                with self.start(spec) as sandbox:
                    problem = cuda_problem(sandbox, spec.gpus)
            except ArmError as error:
                problem = str(error)
            if problem is None:
                if problems:
                    fallback = "The GPU is passed by NVIDIA's hook, because with CDI %s %s"
                    progress.log.warning(fallback, problems["cdi"], RENEW_CDI)
                return
            problems[route] = problem
        self.gpu_route = None
        if "cdi" not in problems:
            raise ArmError(problems["gpus"])
        # An engine with no driver of that name says so, which would hide the cause.
        by_hook = problems["gpus" if "select device driver" in problems["hook"] else "hook"]
        otherwise = "" if by_hook == problems["cdi"] else f" Without CDI, {by_hook}"
        raise ArmError(f"{problems['cdi']} {RENEW_CDI}{otherwise}")

    @contextmanager
    def _starting_errors(self) -> Iterator[None]:
        try:
            yield
        except (DockerException, RequestException, SandboxLostError) as error:
            is_lost = isinstance(error, SandboxLostError)
            cause = str(getattr(error, "explanation", None) or error).strip().rstrip(".")
            advice = start_advice(self.engine, cause)
            if is_lost and not advice:
                raise
            raise ArmError(f"the container could not start: {cause}. {advice}".strip()) from error

    def check_engine(self) -> None:
        try:
            self.client.ping()
        except (DockerException, RequestException) as error:
            raise ArmError(f"the Docker engine went away: {error}") from error

    def _route_to(self, uuids: Sequence[str]) -> GpuRoute | None:
        return (self.gpu_route or gpu_routes(self.engine, uuids)[0]) if uuids else None

    def _ran_out_of_memory(self, name: str, since: float) -> bool:
        """It reads the engine's events, since a container that has ended is already removed."""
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

    def _options(
        self, spec: Spec, mounts: Sequence[Mount], route: GpuRoute | None
    ) -> dict[str, Any]:
        return {
            "cgroupns": "private",
            "device_requests": [device_request(route, spec.gpus)] if route else [],
            "entrypoint": [_PYTHON, *PYTHON_FLAGS, f"{_TOOLS}/probe.py"],
            "hostname": "sandbox",
            "memswap_limit": spec.limits.memory,  # swapped-out pages would hide from RSS
            "mounts": [bind(mount) for mount in mounts],
            "nano_cpus": round(spec.limits.cpus * 1e9) if spec.limits.cpus else None,
            "network_mode": "none",
            "read_only": True,
            "tmpfs": {"/tmp": "mode=1777"},
            "user": self._user,
            "working_dir": "/",
        }

    def _record(
        self, details: dict[str, Any], connection: Connection, route: GpuRoute | None
    ) -> SandboxRecord:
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
            open_files_limit=connection.open_files_limit,
            groups=list(map(int, applied["GroupAdd"] or ())),
            gpu_route=route,
        )


def bind(mount: Mount) -> Any:
    return {
        "Type": "bind",
        "Source": str(mount.source),
        "Target": mount.target,
        "ReadOnly": not mount.writable,
        "BindOptions": {"NonRecursive": True},  # older engines leave a nested mount writable
    }


def _find_processes(init_pid: int, pid_namespace: str) -> SubjectProcesses | None:
    """None if the engine's PIDs are not ours, as with Docker Desktop."""
    with suppress(OSError, psutil.Error, ValueError):
        if os.readlink(f"/proc/{init_pid}/ns/pid") != pid_namespace:
            return None
        # The container's own view, which is right whatever cgroup namespace we are in.
        cgroup = Cgroup.holding_only(Path(f"/proc/{init_pid}/root/sys/fs/cgroup"), init_pid)
        if cgroup:
            [probe] = cgroup.pids() - {init_pid}
        else:  # this reads every process of the host, which AppArmor logs under Compose
            [probe] = (child.pid for child in psutil.Process(init_pid).children())
        return SubjectProcesses(probe, cgroup, init_pid)
    return None


def start_advice(engine: Mapping[str, Any], said: str) -> str:
    """Empty if the cause is not known. `engine` is the reply to `docker info`."""
    if engine.get("DockerRootDir", "").startswith("/var/snap/"):
        return f"This Docker was installed as a snap, which {_SNAP_FIX}"
    return next((fix for sign, fix in _ADVICE.items() if re.search(sign, said, re.I)), "")
