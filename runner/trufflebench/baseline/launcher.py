"""Starting the daemon on demand."""

import fcntl
import os
import subprocess
import sys
import time

from trufflebench.baseline.arguments import ParsedCall
from trufflebench.baseline.client import Reply, ask_daemon
from trufflebench.baseline.errors import CallError

FAILURE_FILE = "daemon.error"  # where a daemon, which has no stderr, says why it could not start

_START_SECONDS = 30
_POLL_SECONDS = 0.01


def ask_or_start_daemon(call: ParsedCall, arguments: list[str]) -> Reply:
    call.state_directory.mkdir(parents=True, exist_ok=True)
    with (call.state_directory / "launch.lock").open("w") as lock:
        # Of several clients that come at once, one starts the daemon and the others wait here.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _daemon_answers(call):
            _start_daemon(call)
    reply = ask_daemon(str(call.state_directory), arguments)
    if reply is None:
        raise CallError("daemon_failed", "the daemon ended without a reply; try --no-daemon")
    return reply


def _daemon_answers(call: ParsedCall) -> bool:
    return ask_daemon(str(call.state_directory), ["--version"]) is not None


def _start_daemon(call: ParsedCall) -> None:
    failure = call.state_directory / FAILURE_FILE
    failure.unlink(missing_ok=True)
    program = os.path.abspath(sys.argv[0])
    daemon = subprocess.Popen(
        [sys.executable, "-IS", program, "--cache", str(call.cache), "serve"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )
    deadline = time.monotonic() + _START_SECONDS
    while not _daemon_answers(call):
        if daemon.poll() is not None:
            unexplained = f"it exited with status {daemon.returncode}; run `serve` to see why"
            reason = failure.read_text() if failure.exists() else unexplained
            raise CallError("daemon_failed", reason)
        if time.monotonic() > deadline:
            daemon.kill()
            raise CallError("daemon_failed", f"it did not listen within {_START_SECONDS} s")
        time.sleep(_POLL_SECONDS)
