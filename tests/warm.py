"""Runs `python -m trufflebench` in a fork of a process that has done its imports already.

Starting Python, importing and loading the tokenizer cost more than most commands do. Each command
is still a process of its own, with its own arguments, directory, environment, umask, streams and
exit status. Forks do share a hash seed, and cannot show a fault in the order of imports.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import runpy
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

# A running interpreter cannot be given these.
READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "TZ")
NEVER_IMPORTED = ("trufflebench.__main__", "trufflebench.baseline")
LONGEST_MESSAGE = 1 << 20


def start_up_settings(environment):
    return {name: value for name, value in environment.items() if name.startswith(READ_AT_START)}


class WarmProcess:
    def __init__(self, vocabulary):
        self._vocabulary = vocabulary
        self._environment = dict(os.environ)
        self._busy = threading.Lock()
        self._process = None

    def _start(self):
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno()), self._vocabulary],
                env=self._environment,
                pass_fds=[theirs.fileno()],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )

    def close(self):
        """End the process, if there is one, and give its stderr."""
        process, self._process = self._process, None
        if not process:
            return ""
        self._channel.close()
        return process.communicate()[1]

    def can_run(self, environment):
        alike = start_up_settings(environment) == start_up_settings(self._environment)
        return alike and not self._busy.locked()

    def run(self, arguments, directory, environment):
        """The exit status, stdout and stderr, as `subprocess` gives them."""
        umask = os.umask(0o022)
        os.umask(umask)
        request = json.dumps([arguments, str(directory), environment, umask], default=os.fspath)
        with self._busy:
            if not self._process:
                self._start()
            try:
                return self._ask(request)
            except BaseException:  # or the next command would get this one's status
                self.close()
                raise

    def _ask(self, request):
        readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        with open(readers[0]) as stdout, open(readers[1]) as stderr:
            try:
                socket.send_fds(self._channel, [request.encode()], [0, *writers])
            finally:
                for writer in writers:
                    os.close(writer)
            with ThreadPoolExecutor(1) as pool:
                errors = pool.submit(stderr.read)
                output = stdout.read()
            status = self._channel.recv(LONGEST_MESSAGE)
        assert status, f"the warm process ended: {self.close()}"
        return int(status), output, errors.result()


def import_all(names):
    for name in names:
        if name not in sys.modules and not name.startswith(NEVER_IMPORTED):
            with suppress(Exception):  # a command that needs it fails, and says why
                importlib.import_module(name)
    gc.freeze()  # or each fork's collector would copy every page


def product_modules():
    import trufflebench

    return (module.name for module in pkgutil.walk_packages(trufflebench.__path__, "trufflebench."))


def serve(channel):
    """Fork for each request. Only the forks return, each with its request and its streams."""
    imported = []
    while True:
        request, streams, _, _ = socket.recv_fds(channel, LONGEST_MESSAGE, 3)
        if not request:
            os._exit(0)
        import_all(imported)  # what the last command imported lazily
        with tempfile.TemporaryFile("w+") as report:
            if (pid := os.fork()) == 0:
                atexit.register(report_imports, os.dup(report.fileno()))
                return json.loads(request), streams
            for stream in streams:
                os.close(stream)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            report.seek(0)
            imported = report.read().split()
        channel.send(b"%d" % status)


def report_imports(descriptor):
    os.write(descriptor, " ".join(sys.modules).encode())


def become(arguments, directory, environment, umask, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(directory)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.path.insert(0, directory)
    sys.argv[1:] = arguments


def main():
    from trufflebench.support.tokens import Tokenizer

    gc.disable()
    Tokenizer(Path(sys.argv[2]))  # tiktoken keeps what it has loaded
    import_all(product_modules())
    gc.enable()
    with socket.socket(fileno=int(sys.argv[1])) as channel:
        request, streams = serve(channel)
    become(*request, streams)
    runpy.run_module("trufflebench", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
