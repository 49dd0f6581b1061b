"""The controller's end of the probe's frames; probe.py describes them."""

import json
import select
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from trufflebench.record.events import Execution
from trufflebench.support.errors import ArmError

OUTPUT_LIMIT_BYTES = 1 << 20  # for each stream; no reply within a token budget is this long

_PATIENCE_SECONDS = 60.0  # for the probe's own work, beyond a call's timeout
_WAIT_SECONDS = 5.0
_GARBLED = "something in the sandbox wrote into the probe's own output"


class SandboxLostError(ArmError):
    """The probe is gone, or no longer speaks in frames."""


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
        greeting = json.loads(self._frame(_PATIENCE_SECONDS))
        self.pid_namespace: str = greeting["pid_namespace"]
        self.open_files_limit: int = greeting["open_files_limit"]

    def run(
        self,
        commands: Sequence[list[str]],
        environment: Mapping[str, str],
        timeout_seconds: float,
        in_turn_seconds: float | None = None,
    ) -> list[Execution]:
        self._send(
            run=commands,
            environment=dict(environment),
            timeout_seconds=timeout_seconds,
            output_limit=OUTPUT_LIMIT_BYTES,
            **({} if in_turn_seconds is None else {"in_turn_seconds": in_turn_seconds}),
        )
        patience = timeout_seconds + _PATIENCE_SECONDS
        try:
            if in_turn_seconds is not None:
                patience += min(in_turn_seconds, timeout_seconds * len(commands))
                commands = commands[: json.loads(self._frame(patience))["ran"]]
            return [
                Execution(
                    argv=argv,
                    **json.loads(self._frame(patience)),
                    stdout=self._frame(patience),
                    stderr=self._frame(patience),
                )
                for argv in commands
            ]
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            raise SandboxLostError(_GARBLED) from error

    def end_all(self) -> None:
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
