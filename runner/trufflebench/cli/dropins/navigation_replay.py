"""`trufflebench navigation-replay`: the oracle-assisted navigation replay over one root."""

from trufflebench.cli.dropins import common
from trufflebench.dropins.navigation import replay_root


def main(arguments: list[str]) -> int:
    parser = common.parser_for("navigation-replay")
    parser.add_argument("--trufflepig", required=True)
    return common.replay_fixtures(parser, arguments, replay_root)
