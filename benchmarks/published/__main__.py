"""Runs ripgrep and semble on semble's benchmark in containers, and checks the published scores."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from benchmarks.published.check import FIGURES, figures, table
from trufflebench.sources import git
from trufflebench.sources.git_revisions import resolve_commit
from trufflebench.support import progress
from trufflebench.support.errors import InputError


def trufflebench(*arguments: object, **variables: str) -> int:
    """As a user runs it. Its output goes to stderr, which leaves stdout to the table."""
    command = [sys.executable, "-m", "trufflebench", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | variables, stdout=sys.stderr).returncode


@progress.needed_for("semble's queries and labels")
def published_benchmark() -> Path:
    try:
        return git.export_commit(resolve_commit(FIGURES["repository"], FIGURES["revision"]))
    except InputError as error:
        sys.exit(f"error: {error} Or name a copy of semble's benchmarks/ with --benchmark DIR.")


def main() -> int:
    parser = argparse.ArgumentParser(prog="make check-published", description=__doc__)
    parser.add_argument("--benchmark", type=Path, metavar="DIR", help="a clone of semble")
    parser.add_argument("--only", action="append", default=[], metavar="NAME")
    parser.add_argument("--source", action="append", default=[], metavar="NAME=DIR_OR_URL")
    parser.add_argument("--arm", action="append", default=[], choices=FIGURES["arms"])
    parser.add_argument("--out", type=Path, metavar="DIR", help="for the manifest and the run")
    given = parser.parse_args()

    out = (given.out or Path("results", time.strftime("%Y%m%dT%H%M%S-published"))).absolute()
    manifest, run = out / "semble.json", out / "run"
    choice = [*(f"--only={it}" for it in given.only), *(f"--source={it}" for it in given.source)]
    benchmark = given.benchmark or published_benchmark()
    if code := trufflebench("tasks", "import", "semble", benchmark, "--out", manifest, *choice):
        return code
    config, arms = Path(__file__).with_name("bench.toml"), (f"--arm={it}" for it in given.arm)
    code = trufflebench("run", config, "--out", run, *arms, PUBLISHED_MANIFEST=str(manifest))
    if code not in (0, 1):  # with 1, the arms that are ok still have their figures
        return code

    # A task's id starts with its repository, so one that could not be had is still listed.
    written = json.loads(manifest.read_text())
    lost = Counter(row.rpartition("-")[0] for it in written["left_out"] for row in it["rows"])
    repositories = set(given.only) or {
        *lost,
        *(it["id"].rpartition("-")[0] for it in written["tasks"]),
    }
    rows = list(figures(repositories, json.loads((run / "summary.json").read_text())))
    print(*table(rows), sep="\n")
    for name in sorted(repositories & lost.keys()):
        print(f"{name}: {lost[name]} of the queries in its published figures were left out.")
    return int(bool(code) or any(it.fails for it in rows))


sys.exit(main())
