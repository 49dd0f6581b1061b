"""`trufflebench report` on a made-up run of 1,000 tasks by 4 arms, and that page in Chromium."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.made_up_run import make_run
from trufflebench.record.run import REPORT_FILE

TASKS = int(os.environ.get("REPORT_TASKS", "1000"))
ARMS = ("old", "new", "cuda", "cuda_rerank")
_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def measure() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        make_run(run, TASKS, ARMS)
        stored = sum(path.stat().st_size for path in run.rglob("*.json*"))
        command = [sys.executable, "-m", "trufflebench", "report", str(run)]
        seconds = _timed(lambda: subprocess.run(command, check=True, capture_output=True))
        page = run / REPORT_FILE
        yield (
            f"{TASKS:,} tasks by {len(ARMS)} arms: {seconds:.1f} s with start-up and statistics "
            f"(target: under 10); {stored / 1e6:.0f} MB read, {page.stat().st_size / 1e6:.1f} MB "
            "written"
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
            "find one": lambda: page.fill("[name=search]", f"question {TASKS // 2} "),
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
