"""Taking a checkout's snapshot, against `cp -r`."""

import os
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from unittest.mock import patch

from trufflebench.execution.frozen import Hidden, snapshot_of
from trufflebench.sources.corpora import CorpusConfig
from trufflebench.sources.tree import every_path
from trufflebench.subjects.trufflepig.files import INDEXED
from trufflebench.support.locations import CACHE_VARIABLE

FILES, TOTAL_BYTES, REPEATS = 12_000, 500 * 10**6, 5


def measure() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        checkout, cache, copy = (Path(scratch, name) for name in ("checkout", "cache", "copy"))
        edited = _write_checkout(checkout)

        def take() -> None:
            snapshot_of(
                "corpus", checkout, CorpusConfig(path="."), Hidden([], [], []), INDEXED, None
            )

        def plain_copy() -> None:
            subprocess.run(["cp", "-r", checkout / "src", copy], check=True)

        ratios = []
        for repeat in range(REPEATS):
            with patch.dict(os.environ, {CACHE_VARIABLE: str(cache / str(repeat))}):
                ratios.append(_seconds(take) / _seconds(plain_copy))
            shutil.rmtree(copy)
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        yield f"a first snapshot takes {median(ratios):.2f} times `cp -r` ({spread}; target: 1.5)"
        with patch.dict(os.environ, {CACHE_VARIABLE: str(cache / "0")}):
            found = median(_seconds(take) for _ in range(REPEATS))
            yield f"an unchanged one is found in {found:.2f} s (target: under 1)"
            before = _stored_bytes(cache / "0")
            edited.write_text("edited\n")
            seconds = _seconds(take)
            added = (_stored_bytes(cache / "0") - before) / 10**6
            yield f"after an edit of one file it takes {seconds:.2f} s, and adds {added:.1f} MB"


def _write_checkout(checkout: Path) -> Path:
    """Source files of very different sizes, with a tenth of them JSON. Gives one of them."""
    draw = random.Random(0)
    weights = [draw.lognormvariate(0, 1.2) for _ in range(FILES)]
    text, scale = draw.randbytes(8 << 20).hex("\n", 40).encode(), TOTAL_BYTES / sum(weights)
    for number, weight in enumerate(weights):
        suffix = "json" if number % 10 == 0 else "rs"
        file = checkout / f"src/part{number // 400}/unit{number // 20}/file{number}.{suffix}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text[number : number + round(weight * scale)])
    (checkout / ".gitignore").write_text("/target\n*.log\n*.o\nbuild/\n.env\n")
    for arguments in (["init", "--quiet"], ["add", "--intent-to-add", "."]):
        subprocess.run(["git", "-C", checkout, *arguments], check=True)
    time.sleep(2.5)  # a file that was written just now is not trusted by its times
    return file


def _seconds(work: Callable[[], None]) -> float:
    os.sync()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _stored_bytes(cache: Path) -> int:
    seen = (path.lstat() for path in every_path(cache))
    return sum({it.st_ino: it.st_blocks * 512 for it in seen}.values())
