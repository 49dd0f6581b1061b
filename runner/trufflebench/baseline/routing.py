"""A call that no running daemon took: it starts one, or is answered in this process."""

import fcntl
import os
import site
import subprocess
import sys
import time
from pathlib import Path

from trufflebench.baseline.arguments import ParsedCall, parse_call
from trufflebench.baseline.client import Reply, ask_daemon
from trufflebench.baseline.errors import CallError
from trufflebench.baseline.replies import about_reply, error_reply, whole_reply

FAILURE_FILE = "daemon.error"  # where a daemon, which has no stderr, says why it could not start
_START_SECONDS = 30
_POLL_SECONDS = 0.01


def route(ranker: str, arguments: list[str]) -> Reply:
    call = None
    try:
        call = parse_call(ranker, arguments, Path.cwd())
        return _route(call, arguments)
    except Exception as error:
        return error_reply(error, call)


def _route(call: ParsedCall, arguments: list[str]) -> Reply:
    if call.verb in ("help", "version"):
        return about_reply(call)
    # The shebang's -S left site-packages out. Add them after this archive, whose modules win.
    site.main()
    # Each route imports only its own modules: in a zipapp, an import is a compilation.
    if call.verb == "stop":
        reply = ask_daemon(str(call.state_directory), arguments)
        return reply or whole_reply({"status": "not_running"}, call.budget)
    if call.verb == "semantic worker status":
        return ask_daemon(str(call.state_directory), arguments) or _answer_here(call)
    if call.verb == "serve":
        from trufflebench.baseline.daemon import serve

        serve(call.ranker, call.state_directory)
        return 0, b"", b""
    if call.no_daemon:
        return _answer_here(call)
    from trufflebench.baseline.workspace import open_workspace

    open_workspace(call)  # refuses a cache inside the corpus before the daemon writes there
    return _ask_or_start_daemon(call, arguments)


def _answer_here(call: ParsedCall) -> Reply:
    from trufflebench.baseline.verbs import answer

    return answer(call)


def _ask_or_start_daemon(call: ParsedCall, arguments: list[str]) -> Reply:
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
