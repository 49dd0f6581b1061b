"""`trufflebench run-retrieval`: capture and grade the retrieval arms of a version-2 manifest."""

import argparse
from pathlib import Path

from trufflebench.cli.dropins import common
from trufflebench.dropins.retrieval import RetrievalRequest, capture_retrieval
from trufflebench.dropins.retrieval_arm import ARM_LANES
from trufflebench.support.locations import cache_directory

_NEW_BINARY = "target/release/trufflepig"
_IN_DATA_DIRECTORY = {
    "workspace": "space.toml",
    "inference_config": "inference.toml",
    "old_cache": "old-cache",
    "new_cache": "cache",
    "output_dir": "retrieval",
}


def main(arguments: list[str]) -> int:
    parser = common.parser_for("run-retrieval")
    parser.add_argument(
        "--manifest", type=Path, help="default: evaluation/gpu_navigation/manifest.json"
    )
    for name, default in _IN_DATA_DIRECTORY.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=Path, help=f"default: D/{default}")
    parser.add_argument("--root", type=Path, help="of index calls (default: the first member)")
    parser.add_argument("--old-binary", help="default: D/trufflepig-oldlexical")
    parser.add_argument("--new-binary", help=f"default: {_NEW_BINARY}")
    parser.add_argument(
        "--arms",
        type=common.comma_list(*ARM_LANES),
        default="oldlexical,newfilefirstlexical",
        help=f"some of {', '.join(ARM_LANES)} (default: %(default)s)",
    )
    parser.add_argument(
        "--data-dir", type=Path, metavar="D", help="default: upstream/ in trufflebench's cache"
    )
    common.add_warmup_option(parser)
    common.add_force_option(parser)
    options = parser.parse_args(arguments)
    return common.exit_code_of(lambda: common.print_report(capture_retrieval(_request(options))))


def _request(options: argparse.Namespace) -> RetrievalRequest:
    data = options.data_dir or cache_directory("upstream")
    built = [it / _NEW_BINARY for it in common.checkouts() if (it / _NEW_BINARY).exists()]
    return RetrievalRequest(
        manifest=common.evaluation_file(
            options.manifest, "--manifest", "gpu_navigation/manifest.json"
        ),
        root=options.root,
        old_binary=options.old_binary or str(data / "trufflepig-oldlexical"),
        new_binary=options.new_binary or str(built[0] if built else _NEW_BINARY),
        arms=options.arms,
        warmup_seconds=options.warmup_seconds,
        force=options.force,
        **{name: getattr(options, name) or data / it for name, it in _IN_DATA_DIRECTORY.items()},
    )
