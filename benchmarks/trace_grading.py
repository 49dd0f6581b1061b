"""`replay` on 10,000 and 100,000 events of full-size replies: its time and its peak memory."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trufflebench.workloads.trials.budget.ledger import Budget

SIZES = (10_000, 100_000)
LINES_SHOWN = 20  # about 900 tokens
_SOURCE = [
    f"    let value_{n:03} = compute(value, {n:03}); // step\n".encode() for n in range(LINES_SHOWN)
]
_VERSIONS = {"schema_version": 2, "workflow_version": "gpu-navigation-v1"}


def measure(sizes: tuple[int, int] = SIZES) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        manifest, trace = _write_project(Path(scratch)), Path(scratch, "trace.json")
        for shape, events_per_trial in (("trials of 10 events", 10), ("one long trial", None)):
            costs = []
            for events in sizes:
                _write_trace(trace, events, events_per_trial or events)
                seconds, peak = _grade(trace, manifest)
                costs.append((seconds, peak))
                yield (
                    f"{shape}: {events:,} events ({trace.stat().st_size / 1e6:.0f} MB) "
                    f"take {seconds:.1f} s and {peak / 1e6:.0f} MB"
                )
            (few_seconds, few_peak), (seconds, peak) = costs
            yield (
                f"{shape}: ratios {seconds / few_seconds:.1f} in time, {peak / few_peak:.1f} in "
                "memory (target: at most 12, and under 30 s and 500 MB)"
            )


def _grade(trace: Path, manifest: Path) -> tuple[float, int]:
    """The peak is the child's own VmHWM: its rusage would start from this process's peak."""
    script = (
        "import atexit, sys; from trufflebench.cli.main import main; "
        "atexit.register(lambda: sys.stderr.write(open('/proc/self/status').read())); main()"
    )
    report = trace.with_name("report.json")
    with report.open("wb") as out:
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", script, "replay", trace, "--manifest", manifest],
            stdout=out,
            stderr=subprocess.PIPE,
            check=True,
        )
        seconds = time.perf_counter() - started
    records = json.loads(report.read_bytes())["records"]
    assert {record["grade"]["status"] for record in records} == {"complete"}
    return seconds, int(done.stderr.partition(b"VmHWM:")[2].split()[0]) * 1024


def _write_project(directory: Path) -> Path:
    source = b"".join(_SOURCE)
    (directory / "0.rs").write_bytes(source)
    file = {"path": "0.rs", "sha256": hashlib.sha256(source).hexdigest()}
    task = dict.fromkeys(("id", "corpus", "language", "intent", "query", "prompt"), "x") | {
        "labels": [{**file, "start": 0, "end": len(source), "provenance": "generated"}],
        "snapshot": {"parent_revision": "x", "files": [file]},
    }
    manifest = {
        **_VERSIONS,
        "split": "development",
        "held_out_claim": False,
        "limits": Budget()._asdict(),
        "solver_arms": ["x"],
        "arms": [{"id": "x"}],
        "corpora": {"x": {"root": os.fspath(directory), "parent_revision": "x", "language": "x"}},
        "tasks": [task],
    }
    (directory / "manifest.json").write_text(json.dumps(manifest))
    return directory / "manifest.json"


def _write_trace(path: Path, events: int, events_per_trial: int) -> None:
    width = len(_SOURCE[0])
    hits = [
        {"member": "x", "file": f"file:///corpus/x/{n}.rs", "start_line": 1, "handle": f"s:{n}"}
        for n in range(7)
    ]
    lines = [
        {"start": n * width, "end": (n + 1) * width, "encoding": "utf8", "text": line.decode()}
        for n, line in enumerate(_SOURCE)
    ]
    shown = {"member": "x", "repository": "/corpus/x", "path": "0.rs", "revision": "r"}
    search = _event("search", {"hits": hits})
    show = _event("show", {**shown, "verified": True, "lines": lines})
    trial = '{"task_id": "x", "solver_arm": "x", "retrieval_arm": "x", "events": ['
    with path.open("w") as file:
        file.write(json.dumps(_VERSIONS)[:-1] + ', "trials": [')
        for number in range(events // events_per_trial):
            file.write(("," if number else "") + trial + search)
            file.writelines(f",{show if n % 2 else search}" for n in range(1, events_per_trial))
            file.write("]}")
        file.write("]}")


def _event(operation: str, response: dict[str, Any]) -> str:
    usage = {"tool_calls": 1, "elapsed_seconds": 0.4, "emitted_tokens": 600}
    event = {"operation": operation, "status": "ok", "complete_delivery": True}
    return json.dumps({**event, "response": response, "usage": usage})
