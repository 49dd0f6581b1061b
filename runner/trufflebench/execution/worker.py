"""A process that runs the passes it is sent, one after another. pass_pool.py is the other end."""

import logging
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from trufflebench.builds.engine import connect
from trufflebench.execution.executor import ARM_FAILURES, run_pass
from trufflebench.passes.spec import PassSpec
from trufflebench.sandbox.container import DockerBackend
from trufflebench.support import progress


class _Outbox(logging.Handler):
    """Takes log records from any thread, and the end of each pass: its error, or None."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection, self._lock = connection, threading.Lock()

    def emit(self, record: logging.LogRecord) -> None:
        self.send((record.levelno, record.getMessage()))

    def send(self, message: object) -> None:
        with self._lock, suppress(OSError):  # the controller has gone
            self._connection.send(message)


def _stop_when_stdin_closes(main_thread: int) -> None:
    with open(0, "rb", buffering=0, closefd=False) as stdin:  # a buffer's lock would block the exit
        stdin.read()
    signal.pthread_kill(main_thread, signal.SIGINT)


def serve(connection: Connection) -> None:
    outbox, backend = _Outbox(connection), None
    progress.log.handlers = [outbox]
    progress.log.setLevel(logging.INFO)
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    main_thread = threading.get_ident()
    threading.Thread(target=_stop_when_stdin_closes, args=[main_thread], daemon=True).start()
    while True:
        spec, out, gpu_route = connection.recv()
        try:
            backend = backend or DockerBackend(connect(), gpu_route)
            run_pass(PassSpec.model_validate_json(spec), out, backend)
        except ARM_FAILURES as error:
            outbox.send(error)
        else:
            outbox.send(None)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, EOFError, ConnectionError):
        try:
            serve(Connection(int(sys.argv[1])))
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
