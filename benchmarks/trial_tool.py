"""`trial-tool -- true` against loading the tokenizer alone, and `trufflebench --help`."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from trufflebench.sources.vocabulary import vocabulary_directory

ROUNDS = 21
_TRUFFLEBENCH = [sys.executable, "-m", "trufflebench"]
# It skips the interpreter's shutdown, so that freeing the tokenizer does not pad the baseline.
_LOAD = (
    "import os, sys; os.environ['TIKTOKEN_CACHE_DIR'] = sys.argv[1]; "
    "import tiktoken; tiktoken.get_encoding('o200k_base'); os._exit(0)"
)


def measure(rounds: int = ROUNDS) -> Iterator[str]:
    load = [sys.executable, "-c", _LOAD, str(vocabulary_directory())]
    loads, calls, helps = [], [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as scratch:
            files = ["--state", str(Path(scratch, "state")), "--log", str(Path(scratch, "log"))]
            loads.append(_milliseconds(load))
            calls.append(_milliseconds([*_TRUFFLEBENCH, "trial-tool", *files, "--", "true"]))
            helps.append(_milliseconds([*_TRUFFLEBENCH, "--help"]))
    added = statistics.median(call - load for call, load in zip(calls, loads, strict=True))
    call, loading = statistics.median(calls), statistics.median(loads)
    yield f"medians of {rounds}: a call takes {call:.0f} ms, loading the tokenizer {loading:.0f} ms"
    yield f"a call adds {added:.0f} ms, ratio {call / loading:.2f} (target: at most 100 ms)"
    yield f"--help takes {statistics.median(helps):.0f} ms (target: under 200 ms)"


def _milliseconds(argv: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(argv, stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - started) * 1000
