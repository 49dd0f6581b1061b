"""The entry point. Every call compiles it, so it stays small and imports nothing slow to load.

A request is the working directory and the arguments, joined by NULs. The answer is a marshalled
`Reply`.
"""

import _socket  # `socket` adds enum and selectors, and several milliseconds with them
import marshal
import os
import sys

Reply = tuple[int, bytes, bytes]  # exit status, stdout, stderr

SOCKET_NAME = "daemon.sock"


def main(ranker: str) -> None:
    arguments = sys.argv[1:]
    status, stdout, stderr = _ask_running_daemon(ranker, arguments) or _cold(ranker, arguments)
    try:
        for stream, output in ((sys.stdout, stdout), (sys.stderr, stderr)):
            stream.buffer.write(output)
            stream.flush()
    except BrokenPipeError:
        pass  # the reader, `head` say, has all that it wants
    os._exit(status)  # tearing the interpreter down takes longer than most searches


def _ask_running_daemon(ranker: str, arguments: list[str]) -> Reply | None:
    """The usual call, recognised without parsing it: the daemon does that."""
    if "--no-daemon" in arguments or "--cache" not in arguments[:-1]:
        return None
    cache = arguments[arguments.index("--cache") + 1]
    return ask_daemon(f"{cache}/{ranker}", arguments)


def _cold(ranker: str, arguments: list[str]) -> Reply:
    from trufflebench.baseline.routing import route

    return route(ranker, arguments)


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
