"""The way from an agent's shell to the subject, which lives in another sandbox.

The controller runs each call and keeps its record, so an agent can neither forge one nor hide one.
"""

import select
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from trufflebench.passes.subject import SandboxedSubject
from trufflebench.record.events import Call
from trufflebench.sandbox.connection import SandboxLostError
from trufflebench.sandbox.interface import Mount, Sandbox
from trufflebench.sources.tree import make_world_readable
from trufflebench.subjects.adapter import AgentCall, MainAdapter, RefusedCallError
from trufflebench.subjects.client import describe_failure
from trufflebench.subjects.subject import SHOW_BUDGET
from trufflebench.support.errors import SpoiltPassError
from trufflebench.workloads.trials import relay_client
from trufflebench.workloads.trials.budget.delivery import STOPPED
from trufflebench.workloads.trials.sockets import Answer, answer_one, listening

COMMAND_DIRECTORY = "/tool"

_MOST_CALLS = 100  # in one command of the shell, since each is recorded whole
_MOST_REQUEST_BYTES = 1 << 17
_REFUSED = 2

Bind = Callable[[Sequence[str], int], AgentCall]  # from what was typed, and the tokens allowed


class Relay:
    def __init__(
        self, server: socket.socket, subject: Sandbox, bind: Bind, call_seconds: float
    ) -> None:
        self._server, self._subject, self._bind = server, subject, bind
        self._call_seconds = call_seconds
        self._calls: list[Call] = []

    def take_calls(self) -> list[Call]:
        calls, self._calls = self._calls, []
        return calls

    @contextmanager
    def serving(self, seconds: float, allowance: int) -> Iterator[None]:
        """Answers calls, one at a time, until the block ends. Later ones wait for the next."""
        deadline, failures = time.monotonic() + seconds, []
        end, ended = socket.socketpair()

        def serve() -> None:
            with ended:
                while ended not in select.select([ended, self._server], [], [])[0]:
                    try:
                        self._serve_one(deadline, allowance)
                    except Exception as error:
                        failures.append(error)

        thread = Thread(target=serve, daemon=True)  # an interrupt does not wait for it
        thread.start()
        with end:
            try:
                yield
            except SandboxLostError as error:
                failures.append(error)
        thread.join()
        if failures:
            raise failures[0]

    def _serve_one(self, deadline: float, allowance: int) -> None:
        def answer(request: bytes) -> Answer:
            try:
                return self._answer(request, deadline, allowance)
            except RefusedCallError as refusal:
                return _REFUSED, b"", f"error: {refusal}\n".encode()

        answer_one(self._server, _MOST_REQUEST_BYTES + 1, answer)

    def _answer(self, request: bytes, deadline: float, allowance: int) -> Answer:
        if len(request) > _MOST_REQUEST_BYTES or not request.endswith(b"\0"):
            raise RefusedCallError(f"the arguments must fit in {_MOST_REQUEST_BYTES:,} bytes.")
        if len(self._calls) >= _MOST_CALLS:
            raise RefusedCallError(f"one command may call it {_MOST_CALLS} times at most.")
        bound = self._bind(request[:-1].decode(errors="replace").split("\0"), allowance)
        seconds = min(self._call_seconds, max(deadline - time.monotonic(), 0))
        try:
            call = Call(**bound._asdict() | dict(self._subject.run(bound.argv, seconds)))
            call = bound.witnessed(call) if bound.witnessed else call
        except SandboxLostError as error:  # which, unlike the shell's, is not the agent's doing
            raise SpoiltPassError(f"the subject was lost during a trial: {error}") from error
        self._subject.check_memory()
        self._calls.append(call)
        if call.return_code is None:
            return STOPPED, call.stdout, f"{describe_failure(call)}\n".encode()
        code = call.return_code if call.return_code >= 0 else 128 - call.return_code
        return code, call.stdout, call.stderr


def command_mount(adapter: MainAdapter, scratch: Path) -> Mount:
    """The mount that puts the tool's command into the sandbox. `scratch` must be private."""
    directory = scratch / "tool"
    directory.mkdir()
    for name in (adapter.name, *adapter.other_names):
        (directory / name).write_bytes(Path(relay_client.__file__).read_bytes())
        (directory / name).chmod(0o755)
    make_world_readable(directory)
    return Mount(directory, COMMAND_DIRECTORY)


@contextmanager
def open_relay(
    subject: SandboxedSubject, corpus: str, call_seconds: float, command: Mount
) -> Iterator[Relay]:
    def bind(typed: Sequence[str], allowance: int) -> AgentCall:
        page = subject.page_budget
        budgets = {"search": page, "more": page, "show": SHOW_BUDGET, "ctx": SHOW_BUDGET}
        return subject.driver.agent_call(typed, corpus, budgets, allowance)

    with listening(command.source / relay_client.SOCKET_NAME) as server:
        yield Relay(server, subject.client.sandbox, bind, call_seconds)
