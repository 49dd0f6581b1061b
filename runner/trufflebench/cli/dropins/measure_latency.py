"""`trufflebench measure-latency`: time a launcher's searches against the latency gates."""

import argparse
from pathlib import Path

from trufflebench.cli.dropins import common
from trufflebench.dropins import inputs
from trufflebench.dropins.latency import LatencyRequest, measure_latency, read_searches
from trufflebench.subjects.trufflepig.lanes import Lanes
from trufflebench.support.errors import InputError
from trufflebench.workloads.latency.options import LatencyConfig

_MOST_CLIENTS = 32


def main(arguments: list[str]) -> int:
    parser = common.parser_for("measure-latency")
    parser.add_argument("--helper", required=True, help="runs as HELPER search QUERY")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument(
        "--queries", type=Path, help="default: evaluation/gpu_navigation/solver_prompts.json"
    )
    for name in ("serial", "clients", "waves"):
        default = getattr(LatencyConfig(), name)
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument(
        "--lanes",
        type=common.comma_list("semantic", "rerank", "none"),
        default="semantic",
        help="those that must be ready: semantic (default), rerank, both with a comma, or none",
    )
    parser.add_argument(
        "--by-corpus", action="store_true", help="pass each task's corpus to HELPER as --member"
    )
    parser.add_argument("--fail-on-gate", action="store_true", help="exit 1 if a gate fails")
    common.add_warmup_option(parser)
    common.add_force_option(parser)
    options = parser.parse_args(arguments)
    if min(options.serial, options.clients, options.waves) < 1 or options.clients > _MOST_CLIENTS:
        parser.error(f"--serial and --waves are at least 1, and --clients 1 to {_MOST_CLIENTS}")
    if "none" in options.lanes and len(options.lanes) > 1:
        parser.error("--lanes names a lane beside none. Keep one of them.")
    return common.exit_code_of(lambda: _measure(parser, options))


def _measure(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    path = common.evaluation_file(
        options.queries, "--queries", "gpu_navigation/solver_prompts.json"
    )
    searches = read_searches(path, by_corpus=options.by_corpus)
    if not searches:
        parser.error(f"{path}: tasks: is empty. Add at least one query.")
    try:
        tokenizer = inputs.required_tokenizer()
    except InputError as error:
        parser.error(str(error))
    request = LatencyRequest(
        options.helper,
        searches,
        options.output,
        LatencyConfig(serial=options.serial, clients=options.clients, waves=options.waves),
        Lanes("semantic" in options.lanes, "rerank" in options.lanes),
        options.warmup_seconds,
        options.force,
    )
    report = measure_latency(request, tokenizer)
    common.print_report(report)
    return common.HANDLED_FAILURE if options.fail_on_gate and not report["passed"] else 0
