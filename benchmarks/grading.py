"""`trufflebench grade` on a run of many calls, and on one of many hours of samples."""

import json
import math
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.many_tasks import run_command, verdict, write_project
from trufflebench.record.events import Record, Stamp
from trufflebench.record.gpu import GpuSample
from trufflebench.record.journal import SAMPLES_FILE, read_samples
from trufflebench.record.samples import PhaseEnd, ProcessSample
from trufflebench.record.seals import seal

TASKS = int(os.environ.get("GRADING_TASKS", "2000"))
HOURS = float(os.environ.get("GRADING_HOURS", "8"))
CALLS, TARGET_SECONDS, TARGET_MIB = 11, 10, 200


def measure() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        seconds, _ = _grade(many_calls(Path(scratch)))
    yield (
        f"{TASKS:,} tasks by 2 arms, {CALLS} calls a task: {seconds:.1f} s of CPU; "
        f"target {TARGET_SECONDS} s: {verdict(seconds, TARGET_SECONDS)}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        run = many_samples(Path(scratch))
        seconds, peak = _grade(run)
        cards = json.loads((run / "summary.json").read_text())["arms"]["arm"]["resources"]
    if not cards["gpu_energy_joules"]:
        raise RuntimeError(f"the samples were not all graded: {cards['unknown']}")
    yield (
        f"{HOURS:g} hours of samples from two cards: {seconds:.1f} s of CPU and {peak:.0f} MiB; "
        f"targets {TARGET_SECONDS} s: {verdict(seconds, TARGET_SECONDS)}, and {TARGET_MIB} MiB: "
        f"{verdict(peak, TARGET_MIB)}"
    )


def many_calls(project: Path) -> Path:
    config = write_project(project, TASKS, 0, CALLS)
    config.write_text(config.read_text() + 'arms.other = { build = "subject" }\n')
    return _run(config)


def many_samples(project: Path) -> Path:
    """A real run, to which a long pass of made-up samples is added."""
    run = _run(write_project(project, 10, 0))
    end = next(it for _, it in read_samples(run / "arm") if isinstance(it, PhaseEnd))
    ticks = round(HOURS * 36_000)
    with (run / "arm" / SAMPLES_FILE).open("a") as file:
        for tick in range(ticks + 1):
            stamp = Stamp(pass_number=9, round=1, phase="measure", monotonic_ns=tick * 10**8)
            for it in _samples(tick) if tick < ticks else [end]:
                body = it.model_dump()
                print(json.dumps({"type": body["type"], **stamp.model_dump(), **body}), file=file)
    seal(run / "arm", "notes")
    return run


def _samples(tick: int) -> Iterator[Record]:
    size = 2**30 + 4096 * (tick * 7919 % 10_007)
    sizes = ("rss_bytes", "high_water_mark_bytes", "memory_bytes", "peak_memory_bytes")
    yield ProcessSample(processes=3, cpu_seconds=tick / 20, **dict.fromkeys(sizes, size))
    for card in "01":
        yield GpuSample(
            card=f"GPU-{card * 8}-1111-2222-3333-444444444444",
            device_memory_bytes=2 * size,
            subject_memory_bytes=size,
            subject_memory_source="process",
            power_watts=round(200 + 20 * math.sin(tick), 3),
            energy_millijoules=20_000 * tick,
            utilization_percent=tick % 100,
            temperature_celsius=60,
            sm_clock_mhz=1800,
            memory_clock_mhz=9000,
            throttle_reasons=[],
            other_processes=[],
        )


def _run(config: Path) -> Path:
    out = config.with_name("run")
    command = [sys.executable, "-m", "trufflebench", "run", str(config), "--out", str(out)]
    subprocess.run([*command, "--sandbox", "local"], check=True, capture_output=True)
    return out


def _grade(run: Path) -> tuple[float, float]:
    """Seconds of CPU, and the peak in MiB."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = run_command("grade", str(run))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, (done.max_rss_bytes or 0) / 2**20
