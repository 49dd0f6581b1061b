"""The entry point. Every call compiles this file and `client`, so both stay small."""

import os
import sys

from trufflebench.baseline.client import Reply, ask_daemon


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
