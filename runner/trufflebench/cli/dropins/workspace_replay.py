"""`trufflebench workspace-replay`: the oracle-assisted navigation replay over a workspace."""

from pathlib import Path

from trufflebench.cli.dropins import common
from trufflebench.dropins.navigation import WorkspaceRequest, replay_workspace


def main(arguments: list[str]) -> int:
    parser = common.parser_for("workspace-replay")
    parser.add_argument("--binary", required=True)
    parser.add_argument("--workspace", type=Path, required=True)
    parser.add_argument("--root", type=Path, required=True, help="the home member's root")
    parser.add_argument("--manifest", type=Path, required=True)
    parser.add_argument("--cache", help="passed to the binary")
    parser.add_argument("--no-daemon", action="store_true", help="passed to the binary")
    common.add_warmup_option(parser)
    request = WorkspaceRequest(**vars(parser.parse_args(arguments)))
    return common.exit_code_of(lambda: common.print_report(*replay_workspace(request)))
