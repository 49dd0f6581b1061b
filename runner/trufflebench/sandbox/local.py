"""The same probe on the bare host. Mounts, network and limits are not enforced."""

import os
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from trufflebench.record.events import SandboxKind, SandboxRecord
from trufflebench.sandbox.connection import Connection
from trufflebench.sandbox.gpu_access import cuda_problem
from trufflebench.sandbox.interface import PYTHON_FLAGS, Mount, Sandbox, Spec
from trufflebench.support.errors import ArmError
from trufflebench.support.locations import scratch_directory, short_temporary_directory
from trufflebench.telemetry.processes import SubjectProcesses

_TOOLS = Path(__file__).resolve().parent


class LocalBackend:
    kind: SandboxKind = "local"

    def scratch(self) -> AbstractContextManager[Path]:
        return scratch_directory(short_temporary_directory(), "tb-")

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
        with self.scratch() as directory, local_sandbox(environment, directory) as sandbox:
            yield sandbox

    def overlapping(self) -> AbstractContextManager[None]:
        return nullcontext()

    def check_gpus(self, spec: Spec) -> None:
        with self.start(spec) as sandbox:
            if problem := cuda_problem(sandbox, spec.gpus):
                raise ArmError(problem)


@contextmanager
def local_sandbox(environment: Mapping[str, str], directory: Path | None) -> Iterator[Sandbox]:
    """Commands run in `directory`, or else in ours. The sandbox itself writes no file.

    When the block ends, so does every process that the commands started, and no other.
    """
    with _ProbeProcess(directory) as probe:
        connection = Connection(probe)
        record = SandboxRecord(
            kind="local",
            isolation_enforced=False,
            user=f"{os.getuid()}:{os.getgid()}",
            groups=sorted(set(os.getgroups()) - {os.getgid()}),
            open_files_limit=connection.open_files_limit,
        )
        processes = SubjectProcesses(probe.pid)
        yield Sandbox(record, processes, sys.executable, connection, environment, str(_TOOLS))


def _cuda_wheels() -> list[str]:
    """Where pip put CUDA's libraries, which the loader does not search by itself."""
    return sorted(map(str, Path(sysconfig.get_path("platlib")).glob("nvidia/*/lib")))


class _ProbeProcess:
    def __init__(self, directory: Path | None) -> None:
        self._process = subprocess.Popen(
            [sys.executable, *PYTHON_FLAGS, _TOOLS / "probe.py"],
            cwd=directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,  # it writes there only as it ends
            start_new_session=True,  # Ctrl-C reaches the controller alone, which then tidies up
        )
        assert self._process.stderr
        self._stderr = self._process.stderr
        os.set_blocking(self._stderr.fileno(), False)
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
        self._stderr.close()

    def fileno(self) -> int:
        return self._stdout.fileno()

    def write(self, data: bytes) -> None:
        self._stdin.write(data)
        self._stdin.flush()

    def read(self) -> bytes | None:
        return os.read(self.fileno(), 1 << 16) or None

    def stderr_text(self) -> str:
        return (self._stderr.read() or b"").decode(errors="replace")
