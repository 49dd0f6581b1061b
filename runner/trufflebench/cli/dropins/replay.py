"""`trufflebench replay`: grade a version-2 trace, or a log of `trial-tool`."""

import argparse
import json
from pathlib import Path
from typing import Any

from trufflebench.cli.dropins import common
from trufflebench.dropins.log_conversion import trace_events
from trufflebench.dropins.trace_replay import replay_trace
from trufflebench.subjects.trufflepig.trace import open_trace
from trufflebench.support.documents import read_bytes, repeated, suggest
from trufflebench.support.errors import InputError
from trufflebench.tasks.manifest import whole_manifest
from trufflebench.tasks.task import Manifest
from trufflebench.tasks.version_2 import VERSIONS


def main(arguments: list[str]) -> int:
    parser = common.parser_for("replay")
    parser.add_argument("trace", type=Path, metavar="TRACE")
    parser.add_argument(
        "--manifest", type=Path, help="default: evaluation/gpu_navigation/manifest.json"
    )
    parser.add_argument(
        "--root",
        type=_named_directory,
        action="append",
        default=[],
        metavar="NAME=DIR",
        help="where a corpus is now, for a trace that was made elsewhere; repeatable",
    )
    parser.add_argument(
        "--from-log",
        nargs=3,
        metavar=("TASK", "SOLVER_ARM", "RETRIEVAL_ARM"),
        help="TRACE is trial-tool's log of this one trial",
    )
    parser.add_argument(
        "--print-trace", action="store_true", help="with --from-log: convert, and do not grade"
    )
    options = parser.parse_args(arguments)
    if options.print_trace and not options.from_log:
        parser.error("--print-trace converts a log. Pass --from-log too.")
    if twice := repeated(name for name, _ in options.root):
        parser.error(f"--root names {twice[0]} twice. Give it once.")
    return common.exit_code_of(lambda: _replay(options))


def _replay(options: argparse.Namespace) -> int:
    path = options.trace.expanduser()
    converted = _trace_of_log(path, *options.from_log) if options.from_log else None
    if converted and options.print_trace:
        return common.print_report(converted)
    manifest = _manifest(options.manifest)
    for name, directory in options.root:
        if name not in manifest.corpora:
            raise InputError(f"--root: {name!r} is no corpus. {suggest(name, manifest.corpora)}")
        if not directory.is_dir():
            raise InputError(f"--root: {directory} is no directory. Check the path.")
    with open_trace(path, json.dumps(converted) if converted else None) as trace:
        report = replay_trace(trace, manifest, dict(options.root))
    void, trials = sum(bool(it["snapshot_error"]) for it in report["records"]), report["records"]
    failure = f"{void} of {len(trials)} trials are not graded: their files are not as labelled."
    return common.print_report(report, failure if void else None)


def _trace_of_log(log: Path, task: str, solver_arm: str, retrieval_arm: str) -> dict[str, Any]:
    trial = {"task_id": task, "solver_arm": solver_arm, "retrieval_arm": retrieval_arm}
    return {**VERSIONS, "trials": [{**trial, "events": trace_events(log)}]}


def _manifest(given: Path | None) -> Manifest:
    path = common.evaluation_file(given, "--manifest", "gpu_navigation/manifest.json")
    return whole_manifest(path, read_bytes(path), version=2)


def _named_directory(text: str) -> tuple[str, Path]:
    name, _, directory = text.partition("=")
    if not (name and directory):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=DIR")
    return name, Path(directory).expanduser()
