"""The runner's cost for a pass, and for each of hundreds of snapshots, in containers."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.many_tasks import LINES, run_config, verdict, write_project
from trufflebench.record.events import Call, Execution, PassStart
from trufflebench.record.journal import read_events
from trufflebench.sources.vocabulary import FILE_VARIABLE, vocabulary_directory
from trufflebench.support.locations import CACHE_VARIABLE
from trufflebench.support.tokens import VOCABULARY_FILE

SNAPSHOTS = int(os.environ.get("MANY_SNAPSHOTS", "300"))
FILES = int(os.environ.get("MANY_FILES", "250"))  # about as many as flask has
PASSES = int(os.environ.get("MANY_PASSES", "12"))
PASS_TARGET, SNAPSHOT_TARGET, MEMORY_TARGET = 0.5, 1.0, 1.2

# The first search starts a daemon, so the warm-up has to see that one idle.
_DAEMON = """#!/bin/sh
case " $* " in
*" serve "*) while :; do sleep 1000; done ;;
*" search "*) mkdir "$HOME/served" 2>/dev/null && { "$0" serve >/dev/null 2>&1 & } ;;
esac
"""


def measure() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        for has_daemon in (False, True):
            seconds = _cost_of_a_pass(Path(scratch), has_daemon)
            yield (
                f"A pass with a kept index, of a subject with {'a' if has_daemon else 'no'} "
                f"daemon: {seconds:.2f} s beyond its calls, as the median of {PASSES}; "
                f"target {PASS_TARGET} s: {verdict(seconds, PASS_TARGET)}"
            )
    (few, _), (many, in_subject) = map(_run_of_snapshots, (SNAPSHOTS // 10, SNAPSHOTS))
    each = (many.seconds - in_subject) / SNAPSHOTS
    yield (
        f"{SNAPSHOTS} commits of {FILES} files and one task, from an empty cache: "
        f"{many.seconds:.0f} s, of which the subject takes {in_subject:.0f} s; {each:.2f} s for "
        f"each snapshot; target {SNAPSHOT_TARGET:g} s: {verdict(each, SNAPSHOT_TARGET)}"
    )
    assert few.max_rss_bytes
    assert many.max_rss_bytes
    growth = many.max_rss_bytes / few.max_rss_bytes
    yield (
        f"The controller's peak: {few.max_rss_bytes / 2**20:.0f} MiB at {SNAPSHOTS // 10} "
        f"snapshots, {many.max_rss_bytes / 2**20:.0f} MiB at {SNAPSHOTS}; ratio {growth:.3f}; "
        f"target {MEMORY_TARGET}: {verdict(growth, MEMORY_TARGET)}"
    )


def _cost_of_a_pass(project: Path, has_daemon: bool) -> float:
    """From the start of one round's pass to that of the next."""
    config, subject = write_project(project, 1, 0), project / "subject"
    config.write_text(f"rounds = {PASSES + 1}\n{config.read_text()}")
    if has_daemon:
        subject.write_text(subject.read_text().replace("#!/bin/sh\n", _DAEMON))
    _, out = run_config(config)
    starts, in_subject = [], 0
    for stamp, event in read_events(out / "arm", Call, PassStart):
        if isinstance(event, Call):
            in_subject += event.elapsed_ns
        elif stamp.round:
            starts.append(stamp.monotonic_ns - in_subject)
    return median(later - earlier for earlier, later in pairwise(starts)) / 1e9


def _run_of_snapshots(count: int) -> tuple[Execution, float]:
    """The whole command, and the seconds in all of the subject's calls."""
    vocabulary = vocabulary_directory() / VOCABULARY_FILE
    with tempfile.TemporaryDirectory() as scratch:
        config = write_snapshots(Path(scratch), count)
        own_cache = {CACHE_VARIABLE: f"{scratch}/cache", FILE_VARIABLE: str(vocabulary)}
        done, out = run_config(config, **own_cache)
        arm = json.loads((out / "summary.json").read_text())["arms"]["arm"]
        if (arm["retrieval"]["source_evidenced"], arm["indexes_made"]) != (count, count):
            raise RuntimeError("the run skipped some of the work that it is being timed for")
        return done, sum(call.seconds for _, call in read_events(out / "arm", Call))


def write_snapshots(project: Path, count: int) -> Path:
    """Gives the config of a project in which each task has a commit of its own."""
    config = write_project(project, count, 0)
    config.write_text(config.read_text().replace('corpora = { corpus = "corpus" }\n', ""))
    subject = project / "subject"
    subject.write_text(
        subject.read_text().replace('"indexed_files": 1', f'"indexed_files": {FILES}')
    )
    manifest = json.loads((project / "manifest.json").read_text())
    manifest["corpus_sources"] = {"corpus": {"source": "history", "revision": "manifest"}}
    manifest["snapshots"] = {}
    for task, commit in zip(manifest["tasks"], _history(project / "history", count), strict=True):
        manifest["snapshots"][commit] = {"corpus": "corpus", "revision": commit}
        task["snapshot"] |= {"name": commit, "parent_revision": commit}
    (project / "manifest.json").write_text(json.dumps(manifest))
    return config


def _history(repository: Path, count: int) -> list[str]:
    """The first commit has every file, and each later one edits five."""

    def file(path: str, text: str) -> str:
        return f"M 644 inline {path}\ndata {len(text)}\n{text}\n"

    stream = []
    for commit in range(count):
        stream.append("commit refs/heads/main\ncommitter A <a@example.invalid> 0 +0000\ndata 0\n")
        stream.append(file("answer.rs", "".join(LINES)))
        for number in range(5 * commit, 5 * commit + 5) if commit else range(FILES - 1):
            place = number % (FILES - 1)
            text = f"// {place} in {commit}\n{''.join(LINES[:150])}"
            stream.append(file(f"src/part_{place // 10}/file_{place}.rs", text))
    git = ["git", "-C", str(repository)]
    subprocess.run(["git", "init", "--quiet", "--bare", str(repository)], check=True)
    subprocess.run([*git, "fast-import", "--quiet"], input="".join(stream), text=True, check=True)
    return subprocess.check_output([*git, "rev-list", "--reverse", "main"], text=True).split()
