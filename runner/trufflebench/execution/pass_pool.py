"""Running several passes at once, each in a process that an interruption can stop cleanly."""

import select
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Generic, TypeVar

from trufflebench.execution.executor import ARM_FAILURES, run_pass
from trufflebench.passes.spec import PassSpec
from trufflebench.record.staged import adopt, staging_for
from trufflebench.sandbox.container import DockerBackend
from trufflebench.sandbox.interface import Backend
from trufflebench.support import progress
from trufflebench.support.errors import SpoiltPassError

Ticket = TypeVar("Ticket")


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-Pm", f"{__package__}.worker", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that Ctrl-C reaches it only once, through its stdin
            )

    def fileno(self) -> int:
        return self.connection.fileno()

    def stop(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        self.connection.close()


class PassPool(Generic[Ticket]):
    """A pool of one runs each pass in this process, straight into its arm's journals."""

    def __init__(self, size: int, backend: Backend) -> None:
        self._size, self._backend = size, backend
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, tuple[Ticket, Path]] = {}
        self._ended: list[tuple[Ticket, Exception | None]] = []

    @property
    def under_way(self) -> int:
        return len(self._busy) + len(self._ended)

    @property
    def has_room(self) -> bool:
        return self.under_way < self._size

    def start(self, ticket: Ticket, spec: PassSpec, arm_directory: Path) -> None:
        if self._size == 1:
            try:
                run_pass(spec, arm_directory, self._backend)
                self._ended.append((ticket, None))
            except ARM_FAILURES as error:
                self._ended.append((ticket, error))
            return
        assert isinstance(self._backend, DockerBackend)
        staged = staging_for(arm_directory, spec.number)
        worker = self._idle.pop() if self._idle else _Worker()
        self._busy[worker] = ticket, staged
        written = spec.model_copy(update={"is_alone": False}).model_dump_json()
        with suppress(ConnectionError):  # it was killed, as `next_ended` will find
            worker.connection.send((written, staged, self._backend.gpu_route))

    def next_ended(self) -> tuple[Ticket, Exception | None]:
        """Waits for a pass to end, and gives its error if it had one."""
        while not self._ended:
            for worker in select.select(self._busy, [], [])[0]:
                self._hear(worker)
        return self._ended.pop(0)

    def _hear(self, worker: _Worker) -> None:
        try:
            message = worker.connection.recv()
        except (EOFError, OSError):
            worker.stop()
            message = SpoiltPassError(f"a pass's process ended with {worker.process.wait()}")
        else:
            if isinstance(message, tuple):  # a level and a line of progress
                progress.log.log(message[0], "%s", message[1])
                return
            self._idle.append(worker)
        ticket, staged = self._busy.pop(worker)
        adopt(staged)
        self._ended.append((ticket, message))

    def close(self) -> None:
        """Passes that are under way are cut short."""
        workers = [*self._idle, *self._busy]
        for worker in workers:
            worker.stop()
        for worker in workers:
            worker.process.wait()
        for _, staged in self._busy.values():
            adopt(staged)
