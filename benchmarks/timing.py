"""`sleep 0.02` by the probe and by `hyperfine -N`, in turns in one container."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.harness import container
from trufflebench.sandbox.interface import Mount

BLOCKS, RUNS = 10, 30


def measure() -> Iterator[str]:
    hyperfine = shutil.which("hyperfine")
    if hyperfine is None:
        yield "not measured: hyperfine is not on PATH"
        return
    theirs: list[float] = []
    ours: list[float] = []
    command = ["/hyperfine", "-N", "--runs", str(RUNS), "--export-json", "/tmp/times.json"]
    with container([Mount(Path(hyperfine).resolve(), "/hyperfine")]) as sandbox:
        for _ in range(BLOCKS):
            done = sandbox.run([*command, "/bin/sleep 0.02"], 60)
            if done.return_code != 0:
                yield f"not measured: hyperfine does not run in the image: {done.stderr!r}"
                return
            times = sandbox.run(["/bin/cat", "/tmp/times.json"], 60).stdout
            theirs += json.loads(times)["results"][0]["times"]
            ours += (sandbox.run(["/bin/sleep", "0.02"], 60).seconds for _ in range(RUNS))
    probe, peer = median(ours) * 1e3, median(theirs) * 1e3
    yield f"medians of {len(ours)}: probe {probe:.3f} ms, hyperfine {peer:.3f} ms"
    yield f"difference {probe - peer:+.3f} ms (target: within 0.5), ratio {probe / peer:.4f}"
