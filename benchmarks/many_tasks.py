"""The whole of `trufflebench run`, in a container, over a subject that takes 49 ms a call."""

import hashlib
import json
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import made_up_run
from trufflebench.record.events import Call, Execution
from trufflebench.record.journal import read_events
from trufflebench.sandbox.interface import ContainerConfig, Spec
from trufflebench.sandbox.local import LocalBackend
from trufflebench.sources.tree import make_world_readable
from trufflebench.workloads.registry import event_kinds

TASKS = int(os.environ.get("OVERHEAD_TASKS", "1000"))
# A search and one show. Fewer calls leave less time to hide the cost of a task or a run in.
CALLS = int(os.environ.get("OVERHEAD_CALLS", "2"))
CALL_SECONDS = 0.049
FEW_TARGET, MANY_TARGET, MEMORY_TARGET = 1.25, 1.03, 1.1

LINES = [f"    let answer_{at:03} = work_out(&question, {at:03});\n" for at in range(400)]
_CONFIG = """manifest = "manifest.json"
corpora = { corpus = "corpus" }
builds.subject = { binary = "subject" }
arms.arm = { build = "subject" }
"""
_SUBJECT = """#!/bin/sh
case " $* " in
*" --help "*) echo --workspace --member --no-daemon ;;
*" search "*) printf '{{"pid": %s, %s' $$ {page} ;;
*" show "*) printf '{{"pid": %s, %s' $$ {shown} ;;
*) printf %s '{{"generation": 1, "coverage": {{"indexed_files": 1}}}}' ;;
esac
exec sleep {nap:.3f}
"""


class _Cost(NamedTuple):
    wall: float
    in_subject: float
    calls: int
    before: float  # the tasks' first call
    after: float  # their last
    peak_bytes: int


def measure() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        trial = _run(Path(scratch), 10, CALL_SECONDS)
        # Starting the shell and `sleep` takes the rest of a call.
        nap = 2 * CALL_SECONDS - trial.in_subject / trial.calls
        _run(Path(scratch), 1, nap)  # builds the image and the index, which later runs keep
        few, many = (_run(Path(scratch), tasks, nap) for tasks in (TASKS // 10, TASKS))
    growth = many.peak_bytes / few.peak_bytes
    between = many.wall - many.before - many.after - many.in_subject
    fixed = few.before + few.after - (many.before + many.after - few.before - few.after) / 9
    for tasks, it, target in ((TASKS // 10, few, FEW_TARGET), (TASKS, many, MANY_TARGET)):
        ratio = it.wall / it.in_subject
        yield (
            f"{tasks:,} tasks of {CALLS} calls, {it.in_subject / it.calls * 1e3:.1f} ms each: "
            f"the command takes {it.wall:.2f} s, the subject {it.in_subject:.2f} s; "
            f"ratio {ratio:.3f}; target {target}: {verdict(ratio, target)}"
        )
    yield (
        f"  {many.before:.2f} s before the first task, {between:.2f} s between calls "
        f"({between / many.calls * 1e3:.2f} ms each), {many.after:.2f} s after the last; "
        f"{fixed:.2f} s is fixed, going by {TASKS // 10:,} tasks"
    )
    yield (
        f"The controller's peak: {few.peak_bytes / 2**20:.0f} MiB at {TASKS // 10:,} tasks, "
        f"{many.peak_bytes / 2**20:.0f} MiB at {TASKS:,}; ratio {growth:.3f}; "
        f"target {MEMORY_TARGET}: {verdict(growth, MEMORY_TARGET)}"
    )


def verdict(ratio: float, target: float) -> str:
    return "met" if ratio <= target else "MISSED"


def run_config(config: Path, **variables: str) -> tuple[Execution, Path]:
    """Gives the command, and the run's directory."""
    out = Path(tempfile.mkdtemp(dir=config.parent), "run")
    return run_command("run", str(config), "--out", str(out), **variables), out


def run_command(*arguments: str, **variables: str) -> Execution:
    command = [sys.executable, "-m", "trufflebench", *arguments]
    # As installed by pip, the runner's modules are compiled only once.
    environment = os.environ | variables | {"PYTHONDONTWRITEBYTECODE": ""}
    # By a probe, since a child's ru_maxrss starts from its parent's, and this process is large.
    with LocalBackend().start(Spec([], environment, ContainerConfig())) as host:
        done = host.run(command, 24 * 3600)
    if done.return_code != 0 or not done.max_rss_bytes:
        raise RuntimeError(f"the command failed: {done.stderr.decode()[-2000:]}")
    return done


def _run(project: Path, tasks: int, nap: float) -> _Cost:
    done, out = run_config(write_project(project, tasks, nap))
    graded = json.loads((out / "summary.json").read_text())["arms"]["arm"]["retrieval"]
    calls = [
        it
        for at, it in read_events(out / "arm", *event_kinds())
        if isinstance(it, Call) and at.task
    ]
    if (graded["source_evidenced"], len(calls)) != (tasks, tasks * CALLS):
        raise RuntimeError("the run skipped some of the work that it is being timed for")
    return _Cost(
        wall=done.seconds,
        in_subject=sum(call.seconds for call in calls),
        calls=len(calls),
        before=(calls[0].started_ns - done.started_ns) / 1e9,
        after=(done.started_ns - calls[-1].started_ns) / 1e9 + done.seconds - calls[-1].seconds,
        peak_bytes=done.max_rss_bytes or 0,
    )


def write_project(project: Path, tasks: int, nap: float, calls: int = CALLS) -> Path:
    """Gives its config. Replies are as long as real ones: ten hits, and 20 lines a show."""
    source, width = "".join(LINES).encode(), len(LINES[0])
    (project / "corpus").mkdir(exist_ok=True)
    (project / "corpus/answer.rs").write_bytes(source)
    make_world_readable(project / "corpus")
    file = {"member": "corpus", "path": "answer.rs", "revision": "r1"}
    hits = [{**file, "handle": f"h{at}", "start_line": at, "end_line": at + 25} for at in range(10)]
    lines = [
        {"start": at * width, "end": (at + 1) * width, "text": text, "encoding": "utf8"}
        for at, text in enumerate(LINES[:20])
    ]
    replies = {
        "page": {"hits": hits, "coverage": [{"member": "corpus", "state": "searched"}]},
        "shown": {**file, "repository": "/corpus/corpus", "verified": True, "lines": lines},
    }
    # The subject adds its PID, or one count of tokens would serve for all of its replies.
    quoted = {name: shlex.quote(json.dumps(reply)[1:]) for name, reply in replies.items()}
    (project / "subject").write_text(_SUBJECT.format(nap=nap, **quoted))
    frozen = {"path": file["path"], "sha256": hashlib.sha256(source).hexdigest()}
    (project / "manifest.json").write_text(json.dumps(_manifest(tasks, frozen, calls)))
    (project / "bench.toml").write_text(_CONFIG)
    return project / "bench.toml"


def _manifest(tasks: int, frozen: dict[str, str], calls: int) -> dict[str, Any]:
    entries = [
        made_up_run.made_up_task(number, "")
        | {
            "labels": [{**frozen, "start": 0, "end": 200, "provenance": "made up"}],
            "snapshot": {"parent_revision": "v1", "files": [frozen]},
        }
        for number in range(tasks)
    ]
    manifest = made_up_run.manifest_of(entries)
    manifest["limits"]["maximum_tool_calls"] = calls
    return manifest
