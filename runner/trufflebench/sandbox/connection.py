"""The controller's end of the probe's frames; probe.py describes them."""

import json
import select
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from trufflebench.record.events import Execution
from trufflebench.support.errors import ArmError

OUTPUT_LIMIT_BYTES = 1 << 20  # for each stream; no reply within a token budget is this long

_PATIENCE_SECONDS = 60.0  # for the probe's own work, beyond a call's timeout
_WAIT_SECONDS = 5.0
_GARBLED = "something in the sandbox wrote into the probe's own output"


class SandboxLostError(ArmError):
    """The probe is gone, or no longer speaks in frames."""


class Place(NamedTuple):
    """Where a program starts, and all of its variables."""

    directory: str
    environment: dict[str, str]


class Message(NamedTuple):
    """A JSON-RPC request or notification, for a server that the probe holds."""

    server: str
    body: dict[str, Any]


@contextmanager
def _expecting_frames() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise SandboxLostError(_GARBLED) from error


class Channel(Protocol):
    """The probe's stdin and stdout."""

    def fileno(self) -> int: ...

    def write(self, data: bytes) -> None: ...

    def read(self) -> bytes | None:
        """What has arrived on stdout, or None at its end."""

    def stderr_text(self) -> str:
        """What the probe said on stderr."""


class Connection:
    def __init__(self, channel: Channel, is_paused: Callable[[], bool] = lambda: False) -> None:
        self._channel, self._is_paused = channel, is_paused
        self._received = bytearray()
        self.servers: set[str] = set()  # those that were started since the last `end_all`
        with _expecting_frames():
            greeting = json.loads(self._frame(_PATIENCE_SECONDS))
            self.pid_namespace: str = greeting["pid_namespace"]
            self.open_files_limit: int = greeting["open_files_limit"]

    def run(
        self,
        commands: Sequence[list[str]],
        environment: Mapping[str, str],
        timeout_seconds: float,
        in_turn_seconds: float | None = None,
        places: Sequence[Place] = (),
    ) -> list[Execution]:
        self._send(
            run=commands,
            places=[it._asdict() for it in places],
            environment=dict(environment),
            timeout_seconds=timeout_seconds,
            output_limit=OUTPUT_LIMIT_BYTES,
            **({} if in_turn_seconds is None else {"in_turn_seconds": in_turn_seconds}),
        )
        patience = timeout_seconds + _PATIENCE_SECONDS
        with _expecting_frames():
            if in_turn_seconds is not None:
                patience += min(in_turn_seconds, timeout_seconds * len(commands))
                commands = commands[: json.loads(self._frame(patience))["ran"]]
            return [self._execution(argv, patience) for argv in commands]

    def run_script(self, argv: list[str], timeout_seconds: float) -> Execution:
        """Run a Python file in a fork of the probe. It gets none of the subject's variables."""
        limits = {"timeout_seconds": timeout_seconds, "output_limit": OUTPUT_LIMIT_BYTES}
        self._send(run=[argv], as_scripts=True, environment={}, **limits)
        with _expecting_frames():
            return self._execution(argv, timeout_seconds + _PATIENCE_SECONDS)

    def serve(self, name: str, argv: list[str], place: Place) -> str | None:
        self._send(serve=name, argv=argv, place=place._asdict())
        with _expecting_frames():
            error: str | None = json.loads(self._frame(_PATIENCE_SECONDS))["error"]
        if error is None:
            self.servers.add(name)
        return error

    def exchange(self, messages: Sequence[Message], timeout_seconds: float) -> list[Execution]:
        self._send(send=messages, timeout_seconds=timeout_seconds, output_limit=OUTPUT_LIMIT_BYTES)
        patience = timeout_seconds + _PATIENCE_SECONDS
        with _expecting_frames():
            return [self._execution([json.dumps(it.body)], patience) for it in messages]

    def _execution(self, argv: list[str], patience: float) -> Execution:
        return Execution(
            argv=argv,
            **json.loads(self._frame(patience)),
            stdout=self._frame(patience),
            stderr=self._frame(patience),
        )

    def end_all(self) -> None:
        self.servers.clear()
        self._send(end_all=True)
        self._frame(_PATIENCE_SECONDS)

    def _send(self, **request: Any) -> None:
        payload = json.dumps(request).encode()
        try:
            self._channel.write(len(payload).to_bytes(4, "big") + payload)
        except OSError as error:
            raise self._lost() from error

    def _frame(self, patience: float) -> bytes:
        size = int.from_bytes(self._take(4, patience), "big")
        if size > 2 * OUTPUT_LIMIT_BYTES:
            raise SandboxLostError(_GARBLED)
        return self._take(size, patience)

    def _wait(self, patience: float) -> None:
        """Counts short waits and reads no clock, so that a paused job loses at most one of them."""
        left = patience
        while not select.select([self._channel], [], [], min(left, _WAIT_SECONDS))[0]:
            left -= 0 if self._is_paused() else _WAIT_SECONDS
            if left <= 0:
                raise SandboxLostError("the sandbox stopped answering")

    def _take(self, size: int, patience: float) -> bytes:
        while len(self._received) < size:
            self._wait(patience)
            try:
                chunk = self._channel.read()
            except OSError as error:
                raise self._lost() from error
            if chunk is None:
                raise self._lost()
            self._received += chunk
        taken = bytes(self._received[:size])
        del self._received[:size]
        return taken

    def _lost(self) -> ArmError:
        cause = (
            self._channel.stderr_text().strip()[-500:] or "it was killed, or the engine went away"
        )
        return SandboxLostError(f"the sandbox ended before its work was done: {cause}")
