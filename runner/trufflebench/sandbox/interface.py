"""What every kind of sandbox offers. tests/sandbox/test_contract.py holds each to it."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pydantic import ByteSize, Field, TypeAdapter, ValidationError, field_validator

from trufflebench.record.events import Execution, SandboxKind, SandboxRecord
from trufflebench.sandbox.connection import Connection, Message, Place
from trufflebench.sources.tree import make_world_readable
from trufflebench.support.errors import ArmError
from trufflebench.support.fields import Table, Text
from trufflebench.telemetry.processes import SubjectProcesses

PYTHON_FLAGS = ("-I", "-S", "-Xutf8")

OUT_OF_MEMORY = "out of memory: the kernel killed a process in the sandbox; see container.memory"

_INSPECTION_SECONDS = 300


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False


class ContainerConfig(Table):
    base_image: Text | None = None  # else one that fits the binaries
    memory: int = 16 << 30
    cpus: float | None = Field(default=None, ge=0.01)
    pids: int = Field(default=4096, ge=16)

    @field_validator("memory", mode="before", json_schema_input_type=int | str)
    @classmethod
    def _in_bytes(cls, written: Any) -> int:
        with suppress(ValidationError, OverflowError):
            if (size := TypeAdapter(ByteSize).validate_python(written)) >= 32 << 20:
                return int(size)
        raise ValueError(f"{written!r} is no size of 32 MiB or more. Write it as '16GiB'.")


@dataclass(frozen=True)
class Spec:
    mounts: Sequence[Mount]
    environment: Mapping[str, str]  # all that a command gets, besides PATH
    limits: ContainerConfig
    image_id: str | None = None
    gpus: Sequence[str] = ()  # by UUID


@dataclass(frozen=True)
class Sandbox:
    """One live sandbox."""

    record: SandboxRecord
    processes: SubjectProcesses | None  # None where the controller cannot see them
    python: str
    _connection: Connection
    environment: Mapping[str, str]
    _tools: str

    def run(self, argv: list[str], timeout_seconds: float) -> Execution:
        return self.run_together([argv], timeout_seconds)[0]

    def run_together(
        self, commands: Sequence[list[str]], timeout_seconds: float, places: Sequence[Place] = ()
    ) -> list[Execution]:
        """`places` is empty, or has one for each command."""
        return self._connection.run(commands, self.environment, timeout_seconds, places=places)

    @property
    def servers(self) -> set[str]:
        return self._connection.servers

    def serve(self, name: str, argv: list[str], place: Place) -> str | None:
        """Start a server, which lives until `end_all`. Gives the reason if it cannot start."""
        return self._connection.serve(name, argv, place)

    def exchange(self, messages: Sequence[Message], timeout_seconds: float) -> list[Execution]:
        """Send the messages at once. The stdout of each is its response."""
        return self._connection.exchange(messages, timeout_seconds)

    def run_in_turn(
        self, commands: Sequence[list[str]], timeout_seconds: float, total_seconds: float
    ) -> list[Execution]:
        """Run them in one round trip, until one has to be killed or the total time is used up."""
        return self._connection.run(commands, self.environment, timeout_seconds, total_seconds)

    def check_memory(self) -> None:
        """Fail the arm if the kernel killed a process, which is no answer of the subject's."""
        if self.processes and self.processes.cgroup and self.processes.cgroup.oom_kills():
            raise ArmError(OUT_OF_MEMORY)

    def end_all(self) -> None:
        """End every process of the subject, and keep the sandbox."""
        self._connection.end_all()

    def inspect(self, question: str, *arguments: str) -> Any:
        """The answer of the function of that name in inspector.py."""
        argv = [f"{self._tools}/inspector.py", question, *arguments]
        if question == "cuda_devices":  # the loader and CUDA must see the subject's variables
            done = self.run([self.python, *PYTHON_FLAGS, *argv], _INSPECTION_SECONDS)
        else:
            done = self._connection.run_script(argv, _INSPECTION_SECONDS)
        if done.return_code != 0:
            said = done.stderr.decode(errors="replace").strip()[-300:] or done.ending
            raise ArmError(f"the sandbox could not be inspected for {question}: {said}")
        return json.loads(done.stdout)


class Backend(Protocol):
    kind: SandboxKind

    def scratch(self) -> AbstractContextManager[Path]:
        """A private, temporary directory whose contents this backend can mount."""

    def path_of(self, mount: Mount) -> str:
        """Where the subject finds a mount."""

    def start(self, spec: Spec) -> AbstractContextManager[Sandbox]:
        """When the block ends, however it ends, none of the sandbox's processes is left."""

    def overlapping(self) -> AbstractContextManager[None]:
        """In the block, what is left of a sandbox that has ended may go while the next starts."""

    def check_gpus(self, spec: Spec) -> None:
        """Start a sandbox, and raise ArmError with the cause unless CUDA can use its cards."""


def stage_tools(directory: Path) -> None:
    """Copy the scripts that run inside, since the installed ones may be private to their owner."""
    for name in ("probe.py", "inspector.py"):
        shutil.copyfile(Path(__file__).with_name(name), directory / name)
    make_world_readable(directory)
