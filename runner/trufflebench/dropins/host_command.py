"""Running a trial's command on this host, so that nothing of it outlives a killed wrapper."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NoReturn

from trufflebench.sandbox.probe import (
    adopt_orphans,
    end_all,
    libc,
    reap_orphans,
)
from trufflebench.workloads.trials.budget.delivery import STREAM_CEILING_BYTES, Finished

_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.02
_GRACE_SECONDS = 0.25


def guarded(work: Callable[[], int]) -> NoReturn:
    """Do `work` in a forked process, and exit with its code. Its exceptions rise in that process.

    SIGKILL leaves a process no time to tidy up, so there are two, and each tidies up after the
    other. The worker has its own session, out of reach of a signal to the caller's group.
    Both skip the interpreter's shutdown, which would slow every call.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, exit codes are lost
    adopt_orphans()
    guard = os.getpid()
    if worker := os.fork():
        os._exit(_wait_for(worker))
    os.setsid()
    adopt_orphans()
    signal.signal(signal.SIGTERM, _interrupt_once)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])  # a caller's mask is inherited
    _follow(guard, signal.SIGTERM)
    os._exit(work())


def run_on_host(argv: Sequence[str], scratch: Path, seconds: float) -> Finished:
    """Run a command from within `guarded`, and end its process group when it ends.

    The probe cannot do this: here the command keeps the caller's stdin, and no process of ours
    stays to read a daemon's output.

    A daemon that left the group outlives a command that exits by itself, since later calls need it.
    """
    # Files, not pipes: such a daemon may keep writing to them.
    with tempfile.TemporaryFile(dir=scratch) as out, tempfile.TemporaryFile(dir=scratch) as err:
        try:
            return _run(argv, out, err, seconds)
        except BaseException:
            end_all(grace_seconds=0)
            raise


def _run(argv: Sequence[str], out: IO[bytes], err: IO[bytes], seconds: float) -> Finished:
    def sizes() -> tuple[int, int]:
        return os.fstat(out.fileno()).st_size, os.fstat(err.fileno()).st_size

    worker, started = os.getpid(), time.monotonic()
    try:
        process = subprocess.Popen(
            argv,
            stdout=out,
            stderr=err,
            process_group=0,
            preexec_fn=lambda: _follow(worker, signal.SIGKILL),
        )
    except OSError as error:
        return Finished("not_started", None, b"", f"{argv[0]!r}: {error.strerror}".encode(), 0.0)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    while (code := process.poll()) is None and max(sizes()) <= STREAM_CEILING_BYTES:
        _raise_lost_interrupt()
        if (left := started + seconds - time.monotonic()) <= 0:
            break
        signal.sigtimedwait([signal.SIGCHLD], min(left, _POLL_SECONDS))
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    _raise_lost_interrupt()
    elapsed = time.monotonic() - started
    _end_group(process.pid)
    if code is None:
        end_all(grace_seconds=0)
    true_sizes = sizes()
    stdout, stderr = (
        os.pread(file.fileno(), min(size, STREAM_CEILING_BYTES), 0)
        for file, size in zip((out, err), true_sizes, strict=True)
    )
    finished = Finished("exited", code, stdout, stderr, elapsed, true_sizes)
    if max(true_sizes) > STREAM_CEILING_BYTES:
        return finished._replace(ending="output_limit")
    return finished._replace(ending="timeout") if code is None else finished


def _wait_for(worker: int) -> int:
    try:
        code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    except KeyboardInterrupt:
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(worker, signal.SIGTERM)
            os.waitpid(worker, 0)
        raise
    if code < 0:
        end_all(grace_seconds=0)
    return code if code >= 0 else 128 - code


def _end_group(group: int) -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    with suppress(ProcessLookupError, PermissionError):  # the group is empty
        os.killpg(group, signal.SIGTERM)
        while time.monotonic() < deadline:
            reap_orphans(spare=set())
            os.killpg(group, 0)
            time.sleep(0.002)
        os.killpg(group, signal.SIGKILL)


def _follow(parent: int, with_signal: int) -> None:
    """Have the kernel signal this process when its parent dies."""
    libc.prctl(_PR_SET_PDEATHSIG, int(with_signal), 0, 0, 0)
    if os.getppid() != parent:  # it already has
        os.kill(os.getpid(), with_signal)


def _raise_lost_interrupt() -> None:
    """Python drops an exception that is raised while it runs its own hooks around a fork."""
    if signal.getsignal(signal.SIGTERM) == signal.SIG_IGN:
        raise KeyboardInterrupt


def _interrupt_once(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not stop the tidying
    raise KeyboardInterrupt
