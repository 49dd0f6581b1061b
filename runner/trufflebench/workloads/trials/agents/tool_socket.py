"""The controller's end of the `run` command. scripts/run describes the exchange."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trufflebench.workloads.trials.agents.secrets import Redactor
from trufflebench.workloads.trials.shell import ShellTool

SOCKET_NAME = "tool"

_MOST_COMMAND_BYTES = 1 << 18  # more than one argument can hold, so a longer one cannot start
_CLIENT_SECONDS = 5


@contextmanager
def listening(directory: Path) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as server:
        descriptor = os.open(directory, os.O_RDONLY)
        try:  # by descriptor, since a socket's path holds only 107 bytes
            server.bind(f"/proc/self/fd/{descriptor}/{SOCKET_NAME}")
        finally:
            os.close(descriptor)
        (directory / SOCKET_NAME).chmod(0o666)  # the image chooses its own user
        server.listen(128)
        yield server


def serve_one(server: socket.socket, tool: ShellTool, redactor: Redactor) -> None:
    """Parallel callers wait their turn. One that hangs up early is charged all the same."""
    client, _ = server.accept()
    with client:
        client.settimeout(_CLIENT_SECONDS)
        try:
            with client.makefile("rb") as request:
                command = request.read(_MOST_COMMAND_BYTES).decode(errors="replace")
        except OSError:
            return
        call = tool.run(redactor.text(command))
        stdout = call.stdout.encode()
        stderr = "\n".join(filter(None, [call.stderr, call.notice and f"run: {call.notice}\n"]))
        with suppress(OSError):
            client.sendall(f"{call.exit_code} {len(stdout)}\n".encode() + stdout + stderr.encode())
