"""Commands for a sandbox to run."""

import time

import psutil


def shell(sandbox, script, timeout=30):
    return sandbox.run(["/bin/sh", "-c", script], timeout)


def python(sandbox, code, timeout=30):
    return sandbox.run([sandbox.python, "-IS", "-c", code], timeout)


def daemon(sandbox, setup, then="time.sleep(600)"):
    """Leave a process in its own session, which has run `setup` when this returns."""
    code = f"import os, signal, time\n{setup}\nprint(flush=True)\n{then}"
    launcher = (
        "import subprocess as s, sys\n"
        f"p = s.Popen([sys.executable, '-IS', '-c', {code!r}], stdout=s.PIPE, "
        "start_new_session=True)\nassert p.stdout.readline()"
    )
    assert python(sandbox, launcher).return_code == 0


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
