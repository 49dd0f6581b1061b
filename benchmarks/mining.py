"""Mining a generated history, whole and in part."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from json import loads
from pathlib import Path

COMMITS = 5000
FILES, LINES = 200, 400


def measure() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        repository = Path(scratch, "repository")
        subprocess.run(["git", "init", "--quiet", "--bare", repository], check=True)
        importing = ["git", "-C", repository, "fast-import", "--quiet"]
        subprocess.run(importing, input="".join(_history()).encode(), check=True)
        _mine(repository, 10)  # exports the base, which all sizes share
        seconds = {}
        for commits in (COMMITS // 10, COMMITS // 2, COMMITS):
            seconds[commits], tasks = _mine(repository, commits)
            yield f"{commits} commits: {seconds[commits]:.1f} s, {tasks} tasks"
    ratio = seconds[COMMITS] / seconds[COMMITS // 2]
    yield f"twice the commits take {ratio:.2f} times as long (target: 2, and 5,000 within 60 s)"


def _mine(repository: Path, commits: int) -> tuple[float, int]:
    command = [sys.executable, "-m", "trufflebench", "tasks", "mine", str(repository), "--json"]
    command += ["--base", f"main~{COMMITS}", "--until", f"main~{COMMITS - commits}"]
    command += ["--out", str(repository.with_name(f"{commits}.json"))]
    environment = os.environ | {"TRUFFLEBENCH_CACHE": str(repository.with_name("cache"))}
    started = time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    seconds = time.perf_counter() - started
    return seconds, sum(it["tasks"] for it in loads(done.stdout)["manifests"].values())


def _history() -> Iterator[str]:
    """For fast-import. Each commit rewrites a line and adds one, in each of up to three files."""
    draw = random.Random(0)
    words = ["".join(draw.choices("ghijklmnop", k=7)) for _ in range(2000)]

    def line() -> str:
        return "let {} = {}({});\n".format(*draw.sample(words, 3))

    def commit(paths: list[str]) -> Iterator[str]:
        yield "commit refs/heads/main\ncommitter B <b@example.invalid> 0 +0000\n"
        yield _data(" ".join(draw.sample(words, 6)))
        yield from (f"M 644 inline {path}\n{_data(''.join(files[path]))}" for path in paths)

    files = {f"src/part{n}.rs": [line() for _ in range(LINES)] for n in range(FILES)}
    yield from commit(list(files))
    for _ in range(COMMITS):
        paths = draw.sample(list(files), draw.randint(1, 3))
        for path in paths:
            at = draw.randrange(len(files[path]))
            files[path][at : at + 1] = [line(), line()]
        yield from commit(paths)


def _data(text: str) -> str:
    return f"data {len(text)}\n{text}\n"
