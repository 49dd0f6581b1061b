#!/usr/bin/python3 -IS
"""The tool's command in an agent's shell. The controller runs each call, and keeps its record.

It runs inside the sandbox, with the standard library alone. It sends its name and arguments with a
NUL after each. The answer is a line with the exit code and the size of stdout, then both streams.
"""

import os
import signal
import socket
import sys

SOCKET_NAME = "socket"  # beside this script


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    name = os.path.basename(sys.argv[0])
    with socket.socket(socket.AF_UNIX) as relay:
        relay.connect(os.path.join(os.path.dirname(os.path.realpath(__file__)), SOCKET_NAME))
        relay.sendall(b"".join(os.fsencode(it) + b"\0" for it in [name, *sys.argv[1:]]))
        relay.shutdown(socket.SHUT_WR)
        with relay.makefile("rb") as answer:
            code, size = map(int, answer.readline().split() or (1, 0))
            sys.stdout.buffer.write(answer.read(size))
            sys.stdout.flush()
            sys.stderr.buffer.write(answer.read())
    return code


if __name__ == "__main__":
    sys.exit(main())
