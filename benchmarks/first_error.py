"""How soon `trufflebench run` refuses an unfit host or binary, given the runtime image."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.project import Project
from trufflebench.builds.engine import connect
from trufflebench.builds.images import runtime_image

TARGET_SECONDS = 10

# About the size of upstream's largest corpus, so that copying it before a refusal would show.
_FILES, _FILE_BYTES = 12_000, 20_000

# Each config would download trufflepig's 2.9 GB of models. The address makes that fail at once.
_ENVIRONMENT = {"HF_ENDPOINT": "http://127.0.0.1:9"}
_ARM = '[builds.b]\nbinary = "program"\n[arms.a]\nbuild = "b"\nsemantic = true\nrerank = true\n'
# The command line, after a statement that puts doubles in place. Their set-up is timed too.
_WITH_DOUBLES = """
import runpy, pytest
from tests.doubles.gpu_engine import GpuEngine
from tests.doubles.libcuda import build_libcuda
from tests.doubles.nvml import FakeCard, FakeNvml
patch = pytest.MonkeyPatch()
{}
runpy.run_module("trufflebench", run_name="__main__")
"""


def _enlarge(project: Project) -> None:
    for number in range(_FILES):
        file = project.file(f"beta/part_{number // 100}/{number}.luau")
        file.parent.mkdir(exist_ok=True)
        file.write_text(os.urandom(_FILE_BYTES // 2).hex())


def _leave(project: Project) -> None:
    pass


def _foreign_binary(project: Project) -> None:
    program = bytearray(Path("/bin/true").read_bytes())
    program[18:20] = (243).to_bytes(2, "little")  # the ELF header's machine: RISC-V
    (project.root / "program").write_bytes(program)


def _missing_interpreter(project: Project) -> None:
    (project.root / "program").write_text("#!/usr/bin/env absent\n")


def _closed_corpus(project: Project) -> None:
    project.add('[corpora]\nalpha = { path = "corpora/alpha", in_place = true }')
    project.add('beta = "corpora/beta"')
    project.file("alpha/README.md").chmod(0)


# By title: what spoils the project, the statement for a CUDA arm's doubles, and the error.
_CASES: dict[str, tuple[Callable[[Project], None], str, str]] = {
    "a binary for another architecture": (_foreign_binary, "", "riscv64"),
    "a script whose interpreter is missing": (_missing_interpreter, "", "absent"),
    "an unreadable file, mounted in place": (_closed_corpus, "", "README.md"),
    "a V100 (fake NVML)": (
        _leave,
        "FakeNvml([FakeCard(compute_capability=(7, 0))]).install(patch)",
        "compute capability 7.0",
    ),
    "no NVIDIA Container Toolkit (fake NVML and toolkit)": (
        _leave,
        "FakeNvml().install(patch); GpuEngine().install(patch)",
        "Install the NVIDIA Container Toolkit",
    ),
    "cuInit fails by CDI and by the hook (fake NVML, toolkit and libcuda)": (
        _leave,
        "FakeNvml().install(patch); GpuEngine(*[build_libcuda(803)] * 2).install(patch)",
        "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
    ),
}


def measure() -> Iterator[str]:
    runtime_image(connect())
    for title, (spoil, doubles, cause) in _CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            project = Project(Path(scratch))
            project.add(_ARM + f'provider = "{"cuda" if doubles else "cpu"}"')
            (project.root / "program").write_text("#!/bin/sh\n")
            _enlarge(project)
            spoil(project)
            seconds, done = _run(project, doubles)
        if done.returncode == 2 and cause in done.stderr:
            yield f"{title}: {seconds:.1f} s (target: under {TARGET_SECONDS})"
        else:
            yield f"{title}: not refused for that cause: {done.stderr.strip()[-300:]}"


def _run(project: Project, doubles: str) -> tuple[float, subprocess.CompletedProcess[str]]:
    start = ["-c", _WITH_DOUBLES.format(doubles)] if doubles else ["-m", "trufflebench"]
    command = [sys.executable, *start, "run", project.config, "--out", project.root / "run"]
    started = time.monotonic()
    done = subprocess.run(command, env=os.environ | _ENVIRONMENT, capture_output=True, text=True)
    return time.monotonic() - started, done
