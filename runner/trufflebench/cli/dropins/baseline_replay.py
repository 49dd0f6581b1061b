"""`trufflebench baseline-replay`: ripgrep against trufflepig, over one root."""

from trufflebench.cli.dropins import common
from trufflebench.dropins.baseline import replay_baseline


def main(arguments: list[str]) -> int:
    parser = common.parser_for("baseline-replay")
    parser.add_argument("--trufflepig", help="without it, only ripgrep is measured")
    return common.replay_fixtures(parser, arguments, replay_baseline)
