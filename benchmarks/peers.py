"""Other ways to measure a command. Each takes a sandbox, and gives what its tool would report."""

import json
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from trufflebench.sandbox.interface import PYTHON_FLAGS, Mount
from trufflebench.support.errors import ArmError
from trufflebench.tools.selftest.sandboxes import SubjectSandbox

_LOOP = """
import json, resource, subprocess, sys, time
seconds = []
for _ in range(int(sys.argv[1])):
    started = time.perf_counter()
    subprocess.run(sys.argv[2:], capture_output=True, timeout=60, check=True)
    seconds.append(time.perf_counter() - started)
print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024]))
"""
_VFORK = """
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
int main(int count, char **words) {
    for (int runs = atoi(words[1]), status; runs--;) {
        struct timespec a, b;
        clock_gettime(CLOCK_MONOTONIC, &a);
        if (!vfork()) { execv(words[2], words + 2); _exit(1); }
        wait(&status);
        clock_gettime(CLOCK_MONOTONIC, &b);
        if (status) return 1;
        printf("%.9f\\n", b.tv_sec - a.tv_sec + (b.tv_nsec - a.tv_nsec) / 1e9);
    }
}
"""


class UnavailableError(Exception):
    """Why a tool gives no figure here."""


class Reading(NamedTuple):
    seconds: list[float]
    peak_bytes: int | None = None


def hyperfine_mounts() -> list[Mount]:
    """At the host's own path, which then holds for both sandboxes."""
    found = shutil.which("hyperfine")
    return [Mount(Path(found).resolve(), found)] if found else []


def hyperfine(subjects: SubjectSandbox, argv: list[str], runs: int) -> Reading:
    """Its timed window also opens /dev/null three times and reaps the child. The probe's converts
    Python's arguments, and ends before the reaping. Which reads lower depends on the host.
    """
    program = shutil.which("hyperfine")
    if program is None:
        raise UnavailableError("it is not on PATH")
    export = subjects.path("hyperfine.json")
    options = ["--shell=none", "--style=none", f"--runs={runs}", f"--export-json={export}"]
    try:
        subjects.run([program, *options, shlex.join(argv)])
    except ArmError as error:
        raise UnavailableError(str(error)) from error
    [result] = json.loads(subjects.run(["/bin/cat", export]).stdout)["results"]
    return Reading(result["times"], max(result.get("memory_usage_byte", ()), default=None))


def vfork_loop(subjects: SubjectSandbox, argv: list[str], runs: int) -> Reading:
    """The floor: unlike posix_spawn, it resets no signal and redirects nothing."""
    program = subjects.on_host / "vfork"
    if not program.exists():
        if shutil.which("cc") is None:
            raise UnavailableError("it needs a C compiler")
        subprocess.run(["cc", "-O2", "-xc", "-", "-o", program], input=_VFORK.encode(), check=True)
        program.chmod(0o755)
    try:
        printed = subjects.run([subjects.path(program.name), str(runs), *argv]).stdout
    except ArmError as error:  # the image's C library may be older than the host's
        raise UnavailableError(str(error)) from error
    return Reading(list(map(float, printed.split())))


def subprocess_loop(subjects: SubjectSandbox, argv: list[str], runs: int) -> Reading:
    """With captured output and a timeout, as a harness needs."""
    loop = [subjects.sandbox.python, *PYTHON_FLAGS, "-c", _LOOP, str(runs), *argv]
    return Reading(*json.loads(subjects.run(loop).stdout))


def runexec(subjects: SubjectSandbox, argv: list[str], runs: int) -> Reading:
    """Only on the host, where it may make cgroups of its own."""
    options = ["--no-container", "--quiet", "--output", subjects.path("runexec.log"), "--"]
    command = [sys.executable, "-m", "benchexec.runexecutor", *options, *argv]
    seconds, peaks = [], []
    for _ in range(runs):
        try:
            lines = subjects.run(command).stdout.decode().splitlines()
        except ArmError as error:
            raise UnavailableError(f"it could not run, or had no cgroups: {error}") from error
        values = dict(line.split("=", 1) for line in lines)
        if values.get("returnvalue") != "0":
            raise UnavailableError(f"its command failed: {values}")
        seconds.append(float(values["walltime"].removesuffix("s")))
        peaks += [int(values["memory"].removesuffix("B"))] if "memory" in values else []
    return Reading(seconds, max(peaks, default=None))


def docker_exec(subjects: SubjectSandbox, argv: list[str], runs: int) -> Reading:
    if shutil.which("docker") is None:
        raise UnavailableError("the docker command is not on PATH")
    command = ["docker", "exec", str(subjects.sandbox.record.container_id), *argv]
    seconds = []
    for _ in range(runs):
        started = time.perf_counter()
        subprocess.run(command, capture_output=True, check=True)
        seconds.append(time.perf_counter() - started)
    return Reading(seconds)
