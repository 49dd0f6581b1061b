"""One exchange with the daemon, importing nothing that takes time to load.

A request is the working directory and the arguments, joined by NULs. The answer is a marshalled
`Reply`.
"""

import _socket  # `socket` adds enum and selectors, and several milliseconds with them
import marshal
import os

Reply = tuple[int, bytes, bytes]  # exit status, stdout, stderr

SOCKET_NAME = "daemon.sock"


def socket_address(directory_descriptor: int) -> str:
    """An address holds 107 bytes. This one is short however deep the cache lies."""
    return f"/proc/self/fd/{directory_descriptor}/{SOCKET_NAME}"


def ask_daemon(directory: str, arguments: list[str]) -> Reply | None:
    """The reply of the daemon that listens in `directory`, or None if none answers."""
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        descriptor = os.open(directory, os.O_PATH)
        try:
            connection.connect(socket_address(descriptor))
        finally:
            os.close(descriptor)
        connection.sendall(os.fsencode("\0".join([os.getcwd(), *arguments])))
        connection.shutdown(_socket.SHUT_WR)
        reply: Reply = marshal.loads(b"".join(iter(lambda: connection.recv(1 << 16), b"")))
    except (OSError, EOFError):
        return None
    finally:
        connection.close()
    return reply
