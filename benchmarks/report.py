"""`trufflebench report` on made-up runs, and each page in Chromium."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.made_up_run import make_run
from trufflebench.record.run import REPORT_FILE

ARMS = ("old", "new", "cuda", "cuda_rerank")
# Tasks, arms, and the target.
_RUNS = (
    (200, ARMS[:2], "1 MB, and 1 s to load"),
    (1000, ARMS, "written in under 10 s"),
    (200, [f"setting-{it}" for it in range(40)], "none"),
)
_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def measure() -> Iterator[str]:
    for tasks, arms, target in _RUNS:
        yield from _report(tasks, arms, target)


def _report(tasks: int, arms: Sequence[str], target: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        make_run(run, tasks, arms)
        stored = sum(path.stat().st_size for path in run.rglob("*.json*"))
        command = [sys.executable, "-m", "trufflebench", "report", str(run)]
        seconds = _timed(lambda: subprocess.run(command, check=True, capture_output=True))
        page = run / REPORT_FILE
        yield (
            f"{tasks:,} tasks by {len(arms)} arms: {seconds:.1f} s with start-up and statistics; "
            f"{stored / 1e6:.0f} MB read, {page.stat().st_size / 1e6:.2f} MB written "
            f"(target: {target})"
        )
        yield _in_browser(page)


def _in_browser(path: Path) -> str:
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        return "not measured in a browser: chromium is not on PATH"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        steps: dict[str, Callable[[], object]] = {
            "load": lambda: page.goto(path.as_uri()),
            "list every task": lambda: page.dispatch_event(".more", "click"),
            "open one": lambda: page.dispatch_event(".task >> nth=-1", "click"),
            "find one": lambda: page.fill("[name=search]", "question 100 "),
        }
        timings = [
            f"{name} {_timed(step) + _timed(lambda: page.evaluate(_PAINTED)):.2f} s"
            for name, step in steps.items()
        ]
    return f"in Chromium, until painted: {', '.join(timings)}"


def _timed(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started
