"""The options and exit codes of each drop-in command but `trial-tool`."""

import json
import math
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trufflebench.cli.dropins import SUMMARIES
from trufflebench.dropins import inputs, latency
from trufflebench.dropins.baseline import replay_baseline
from trufflebench.dropins.log_conversion import trace_of_log
from trufflebench.dropins.navigation import replay_root, replay_workspace
from trufflebench.dropins.retrieval import capture_retrieval
from trufflebench.dropins.retrieval_arm import ARM_LANES, OLD_ARM, CallersArm
from trufflebench.dropins.trace_replay import replay_trace
from trufflebench.subjects.trufflepig.options import Lanes
from trufflebench.subjects.trufflepig.trace import open_trace
from trufflebench.support import progress
from trufflebench.support.documents import repeated, suggest
from trufflebench.support.errors import ArmError, InputError
from trufflebench.support.locations import cache_directory
from trufflebench.tasks.manifest import read_manifest_bytes, whole_manifest
from trufflebench.workloads.latency.options import LatencyConfig

_HANDLED_FAILURE = 1
_MOST_CLIENTS = 32
_NEW_BINARY = "target/release/trufflepig"
_MANIFEST = "gpu_navigation/manifest.json"
_QUERIES = "gpu_navigation/solver_prompts.json"
_FIXTURES = "manifests/fixtures.json"
_IN_DATA_DIRECTORY = {
    "workspace": "space.toml",
    "inference_config": "inference.toml",
    "old_cache": "old-cache",
    "new_cache": "cache",
    "output_dir": "retrieval",
}
_SOURCE_VARIABLE = "TRUFFLEPIG_SRC"


def main(command: str, arguments: list[str]) -> int:
    """Upstream's scripts end a handled failure with one line and exit 1, where ours exit 2."""
    parser = ArgumentParser(prog=f"trufflebench {command}", description=SUMMARIES[command])
    try:
        return _COMMANDS[command](parser, arguments)
    except (InputError, ArmError, OSError) as error:
        progress.log.error("%s", " ".join(str(error).splitlines()))
        return _HANDLED_FAILURE


def run_retrieval(parser: ArgumentParser, arguments: list[str]) -> int:
    parser.add_argument("--manifest", type=Path, help=f"default: evaluation/{_MANIFEST}")
    for name, default in _IN_DATA_DIRECTORY.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=Path, help=f"default: D/{default}")
    parser.add_argument("--root", type=Path, help="of index calls (default: the first member)")
    parser.add_argument("--old-binary", help="default: D/trufflepig-oldlexical")
    parser.add_argument("--new-binary", help=f"default: {_NEW_BINARY}")
    parser.add_argument(
        "--arms",
        type=_comma_list(*ARM_LANES),
        default="oldlexical,newfilefirstlexical",
        help=f"some of {', '.join(ARM_LANES)} (default: %(default)s)",
    )
    parser.add_argument(
        "--data-dir", type=Path, metavar="D", help="default: upstream/ in trufflebench's cache"
    )
    _add_warmup_option(parser)
    _add_force_option(parser)
    given = parser.parse_args(arguments)

    data = given.data_dir or cache_directory("upstream")
    paths = {name: getattr(given, name) or data / it for name, it in _IN_DATA_DIRECTORY.items()}
    built = next((it / _NEW_BINARY for it in _checkouts() if (it / _NEW_BINARY).exists()), None)
    old = given.old_binary or str(data / "trufflepig-oldlexical"), paths["old_cache"]
    new = given.new_binary or str(built or _NEW_BINARY), paths["new_cache"]
    manifest = _evaluation_file(given.manifest, "--manifest", _MANIFEST)
    workspace = inputs.read_workspace(paths["workspace"], given.root)
    arms = [
        CallersArm(name, *(old if name == OLD_ARM else new), workspace, paths["inference_config"])
        for name in given.arms
    ]
    summary = capture_retrieval(
        manifest, arms, paths["output_dir"], warmup_seconds=given.warmup_seconds, force=given.force
    )
    return _print_report(summary)


def replay(parser: ArgumentParser, arguments: list[str]) -> int:
    parser.add_argument("trace", type=Path, metavar="TRACE")
    parser.add_argument("--manifest", type=Path, help=f"default: evaluation/{_MANIFEST}")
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
    given = parser.parse_args(arguments)
    if given.print_trace and not given.from_log:
        parser.error("--print-trace converts a log. Pass --from-log too.")
    if twice := repeated(name for name, _ in given.root):
        parser.error(f"--root names {twice[0]} twice. Give it once.")

    path = given.trace.expanduser()
    converted = trace_of_log(path, *given.from_log) if given.from_log else None
    if converted and given.print_trace:
        return _print_report(converted)
    manifest_file = _evaluation_file(given.manifest, "--manifest", _MANIFEST)
    manifest = whole_manifest(manifest_file, read_manifest_bytes(manifest_file), version=2)
    for name, directory in given.root:
        if name not in manifest.corpora:
            raise InputError(f"--root: {name!r} is no corpus. {suggest(name, manifest.corpora)}")
        if not directory.is_dir():
            raise InputError(f"--root: {directory} is no directory. Check the path.")
    with open_trace(path, json.dumps(converted) if converted else None) as trace:
        report = replay_trace(trace, manifest, dict(given.root))
    void, trials = sum(bool(it["snapshot_error"]) for it in report["records"]), report["records"]
    failure = f"{void} of {len(trials)} trials are not graded: their files are not as labelled."
    return _print_report(report, failure if void else None)


def measure_latency(parser: ArgumentParser, arguments: list[str]) -> int:
    parser.add_argument("--helper", required=True, help="runs as HELPER search QUERY")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--queries", type=Path, help=f"default: evaluation/{_QUERIES}")
    for name in ("serial", "clients", "waves"):
        default = getattr(LatencyConfig(), name)
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument(
        "--lanes",
        type=_comma_list("semantic", "rerank", "none"),
        default="semantic",
        help="those that must be ready: semantic (default), rerank, both with a comma, or none",
    )
    parser.add_argument(
        "--by-corpus", action="store_true", help="pass each task's corpus to HELPER as --member"
    )
    parser.add_argument("--fail-on-gate", action="store_true", help="exit 1 if a gate fails")
    _add_warmup_option(parser)
    _add_force_option(parser)
    given = parser.parse_args(arguments)
    if min(given.serial, given.clients, given.waves) < 1 or given.clients > _MOST_CLIENTS:
        parser.error(f"--serial and --waves are at least 1, and --clients 1 to {_MOST_CLIENTS}")
    if "none" in given.lanes and len(given.lanes) > 1:
        parser.error("--lanes names a lane beside none. Keep one of them.")

    path = _evaluation_file(given.queries, "--queries", _QUERIES)
    searches = latency.read_searches(path, by_corpus=given.by_corpus)
    if not searches:
        parser.error(f"{path}: tasks: is empty. Add at least one query.")
    try:
        tokenizer = inputs.required_tokenizer()
    except InputError as error:
        parser.error(str(error))
    report = latency.measure_latency(
        given.helper,
        searches,
        LatencyConfig(serial=given.serial, clients=given.clients, waves=given.waves),
        Lanes("semantic" in given.lanes, "rerank" in given.lanes),
        tokenizer,
        given.output.expanduser(),
        warmup_seconds=given.warmup_seconds,
        force=given.force,
    )
    _print_report(report)
    return _HANDLED_FAILURE if given.fail_on_gate and not report["passed"] else 0


def workspace_replay(parser: ArgumentParser, arguments: list[str]) -> int:
    parser.add_argument("--binary", required=True)
    parser.add_argument("--workspace", type=Path, required=True)
    parser.add_argument("--root", type=Path, required=True, help="the home member's root")
    parser.add_argument("--manifest", type=Path, required=True)
    parser.add_argument("--cache", help="passed to the binary")
    parser.add_argument("--no-daemon", action="store_true", help="passed to the binary")
    _add_warmup_option(parser)
    return _print_report(*replay_workspace(**vars(parser.parse_args(arguments))))


def navigation_replay(parser: ArgumentParser, arguments: list[str]) -> int:
    parser.add_argument("--trufflepig", required=True)
    return _print_report(*replay_root(*_binary_and_fixtures(parser, arguments)))


def baseline_replay(parser: ArgumentParser, arguments: list[str]) -> int:
    parser.add_argument("--trufflepig", help="without it, only ripgrep is measured")
    return _print_report(*replay_baseline(*_binary_and_fixtures(parser, arguments)))


_COMMANDS = {
    "run-retrieval": run_retrieval,
    "replay": replay,
    "measure-latency": measure_latency,
    "workspace-replay": workspace_replay,
    "navigation-replay": navigation_replay,
    "baseline-replay": baseline_replay,
}


def _binary_and_fixtures(parser: ArgumentParser, arguments: list[str]) -> tuple[Any, Path]:
    parser.add_argument("--manifest", type=Path, help=f"default: evaluation/{_FIXTURES}")
    given = parser.parse_args(arguments)
    return given.trufflepig, _evaluation_file(given.manifest, "--manifest", _FIXTURES)


def _print_report(report: dict[str, Any], failure: str | None = None) -> int:
    """The report is printed even after a failure in mid-run, so that no record is lost."""
    json.dump(report, sys.stdout, indent=2)  # piece by piece, as a trace's report can be large
    print()
    if failure:
        raise InputError(failure)
    return 0


def _add_warmup_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--warmup-seconds",
        type=seconds,
        default=120,
        help="how long to wait for an index or a model that is still loading (default: 120)",
    )


def _add_force_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--force",
        action="store_true",
        help="replace a file that was edited, or is not this command's",
    )


def seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ArgumentTypeError(f"{text!r} is no number of seconds. Give 0 or more.")
    return float(text)


def _comma_list(*known: str) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        given = list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
        if not given or set(given) - set(known):
            raise ArgumentTypeError(f"{text!r} should list some of: {', '.join(known)}")
        return given

    return names


def _named_directory(text: str) -> tuple[str, Path]:
    name, _, directory = text.partition("=")
    if not (name and directory):
        raise ArgumentTypeError(f"{text!r} is not of the form NAME=DIR")
    return name, Path(directory).expanduser()


def _checkouts() -> list[Path]:
    """Where trufflepig's source may be."""
    return [Path(), *(Path(it).expanduser() for it in [os.environ.get(_SOURCE_VARIABLE)] if it)]


def _evaluation_file(given: Path | None, option: str, default: str) -> Path:
    """The file that was given, or else the one that lay beside upstream's script."""
    if given:
        return given.expanduser()
    for checkout in _checkouts():
        if (found := checkout / "evaluation" / default).is_file():
            return found
    raise InputError(
        f"there is no evaluation/{default} here or under ${_SOURCE_VARIABLE}. Pass {option}."
    )
