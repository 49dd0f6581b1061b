"""The controller's end of the Unix sockets through which programs in containers call it.

A client sends its request and stops writing. The answer is a line with the exit code and the size
of stdout, followed by stdout and stderr.
"""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trufflebench.support.locks import opened

_CLIENT_SECONDS = 5

Answer = tuple[int, bytes, bytes]  # exit code, stdout, stderr


@contextmanager
def listening(path: Path) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as server:
        with opened(path.parent) as descriptor:  # a socket's own path holds only 107 bytes
            server.bind(f"/proc/self/fd/{descriptor}/{path.name}")
        path.chmod(0o666)  # a container may run as another user
        server.listen(128)
        yield server


def answer_one(server: socket.socket, most_bytes: int, answer: Callable[[bytes], Answer]) -> None:
    """Reads up to `most_bytes` from the next client. One that stalls is dropped."""
    client, _ = server.accept()
    with client:
        client.settimeout(_CLIENT_SECONDS)
        try:
            with client.makefile("rb") as stream:
                request = stream.read(most_bytes)
        except OSError:
            return
        code, stdout, stderr = answer(request)
        with suppress(OSError):
            client.sendall(f"{code} {len(stdout)}\n".encode() + stdout + stderr)
