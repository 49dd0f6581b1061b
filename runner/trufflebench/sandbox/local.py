"""The same probe on the bare host. Mounts, network and limits are not enforced."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trufflebench.formats.events import SandboxKind, SandboxRecord
from trufflebench.sandbox.connection import Connection
from trufflebench.sandbox.interface import PYTHON_FLAGS, Mount, Sandbox, Spec, stage_tools
from trufflebench.telemetry.processes import SubjectProcesses

# trufflepig's sockets lie some 70 bytes below the scratch directory, and a socket's path holds 107.
_LONGEST_SCRATCH_PARENT = 32


class LocalBackend:
    kind: SandboxKind = "local"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        parent = os.path.realpath(tempfile.gettempdir())
        if len(os.fsencode(parent)) > _LONGEST_SCRATCH_PARENT:
            parent = "/tmp"
        with tempfile.TemporaryDirectory(prefix="tb-", dir=parent) as directory:
            yield Path(directory)

    def path_of(self, mount: Mount) -> str:
        return str(mount.source)

    @contextmanager
    def start(self, spec: Spec) -> Iterator[Sandbox]:
        # Our own Python comes first: it has the baseline engine's libraries.
        path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        environment = {"PATH": path, **spec.environment}
        libraries = [os.environ.get("LD_LIBRARY_PATH"), *(_cuda_wheels() if spec.gpus else ())]
        if any(libraries):
            environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, libraries))
        record = SandboxRecord(
            kind=self.kind, isolation_enforced=False, user=f"{os.getuid()}:{os.getgid()}"
        )
        with self.scratch() as tools:
            stage_tools(tools)
            with _ProbeProcess(tools) as probe:
                connection = Connection(probe)
                processes = SubjectProcesses(probe.pid)
                yield Sandbox(
                    record, processes, sys.executable, connection, environment, str(tools)
                )


def _cuda_wheels() -> list[str]:
    """Where pip put CUDA's libraries, which the loader does not search by itself."""
    return sorted(map(str, Path(sysconfig.get_path("platlib")).glob("nvidia/*/lib")))


class _ProbeProcess:
    def __init__(self, tools: Path) -> None:
        self._stderr = tools / "probe.log"
        with self._stderr.open("wb") as stderr:
            self._process = subprocess.Popen(
                [sys.executable, *PYTHON_FLAGS, tools / "probe.py"],
                cwd=tools,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,  # Ctrl-C reaches the controller alone, which then tidies up
            )
        assert self._process.stdin
        assert self._process.stdout
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
        self.pid = self._process.pid

    def __enter__(self) -> "_ProbeProcess":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(BrokenPipeError):
            self._stdin.close()
        self._stdout.close()
        self._process.wait()

    def fileno(self) -> int:
        return self._stdout.fileno()

    def write(self, data: bytes) -> None:
        self._stdin.write(data)
        self._stdin.flush()

    def read(self) -> bytes | None:
        return os.read(self.fileno(), 1 << 16) or None

    def last_words(self) -> str:
        return self._stderr.read_text(errors="replace")
