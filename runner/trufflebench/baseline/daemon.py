"""The daemon. It keeps the code and the tokenizer loaded; all other state is in the cache."""

import contextlib
import fcntl
import marshal
import os
import signal
import socket
import threading
from pathlib import Path

from trufflebench.baseline.arguments import parse_call
from trufflebench.baseline.client import SOCKET_NAME, Reply, socket_address
from trufflebench.baseline.errors import CallError, describe
from trufflebench.baseline.replies import about_reply, error_reply, load_tokenizer, whole_reply
from trufflebench.baseline.routing import FAILURE_FILE
from trufflebench.baseline.verbs import answer

_LARGEST_REQUEST_BYTES = 4 * 1024 * 1024  # more than Linux allows a command line by default
_SILENT_CLIENT_SECONDS = 10


def serve(ranker: str, directory: Path) -> None:
    """Answer calls until `stop` or SIGTERM, then finish those under way."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        load_tokenizer()
        daemon = _Daemon(ranker, directory)
    except Exception as error:
        (directory / FAILURE_FILE).write_text(describe(error))
        raise
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, lambda *_: daemon.stop_listening())
    daemon.answer_until_stopped()


class _Daemon:
    def __init__(self, ranker: str, directory: Path) -> None:
        self._ranker = ranker
        self._socket_file = directory / SOCKET_NAME
        self._stopped = threading.Lock()  # taken once and for good, by the first to stop it
        self._lock = (directory / "daemon.lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CallError("daemon_running", "another daemon serves this cache") from None
        self._socket_file.unlink(missing_ok=True)  # a killed daemon leaves its socket behind
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(socket_address(os.open(directory, os.O_PATH)))
        self._socket_file.chmod(0o600)
        self._listener.listen()

    def answer_until_stopped(self) -> None:
        try:
            while True:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._converse, args=[connection]).start()
        except OSError:
            if not self._stopped.locked():
                raise
        finally:
            self.stop_listening()
            for thread in set(threading.enumerate()) - {threading.current_thread()}:
                thread.join()

    def stop_listening(self) -> None:
        """Make way at once: a successor may start while this daemon finishes its calls."""
        if self._stopped.acquire(blocking=False):
            self._socket_file.unlink(missing_ok=True)
            self._listener.shutdown(socket.SHUT_RDWR)  # wakes `accept`
            self._lock.close()

    def _converse(self, connection: socket.socket) -> None:
        # A client that stalls or leaves costs only its own call.
        with connection, connection.makefile("rb") as incoming, contextlib.suppress(OSError):
            connection.settimeout(_SILENT_CLIENT_SECONDS)
            request = incoming.read(_LARGEST_REQUEST_BYTES)
            connection.sendall(marshal.dumps(self._reply_to(request)))

    def _reply_to(self, request: bytes) -> Reply:
        call = None
        try:
            working_directory, *arguments = os.fsdecode(request).split("\0")
            call = parse_call(self._ranker, arguments, Path(working_directory))
            if call.verb in ("help", "version"):
                return about_reply(call)
            if call.verb == "serve":
                raise CallError("daemon_running", "another daemon serves this cache")
            if call.verb == "stop":
                self.stop_listening()
                return whole_reply({"status": "stopped"}, call.budget)
            return answer(call)
        except Exception as error:
            return error_reply(error, call)
