"""What the drop-in commands share: where default files lie, and how a failure ends."""

import argparse
import json
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trufflebench.cli.dropins import SUMMARIES
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, InputError

SOURCE_VARIABLE = "TRUFFLEPIG_SRC"
HANDLED_FAILURE = 1


def parser_for(command: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(prog=f"trufflebench {command}", description=SUMMARIES[command])


def add_warmup_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--warmup-seconds",
        type=seconds,
        default=120,
        help="how long to wait for an index or a model that is still loading (default: 120)",
    )


def add_force_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force",
        action="store_true",
        help="replace a file that was edited, or is not this command's",
    )


def seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is no number of seconds. Give 0 or more.")
    return float(text)


def comma_list(*known: str) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        given = list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
        if not given or set(given) - set(known):
            raise argparse.ArgumentTypeError(f"{text!r} should list some of: {', '.join(known)}")
        return given

    return names


def checkouts() -> list[Path]:
    """Where trufflepig's source may be."""
    return [Path(), *(Path(it).expanduser() for it in [os.environ.get(SOURCE_VARIABLE)] if it)]


def evaluation_file(given: Path | None, option: str, default: str) -> Path:
    """The file that was given, or else the one that lay beside upstream's script."""
    if given:
        return given.expanduser()
    for checkout in checkouts():
        if (found := checkout / "evaluation" / default).is_file():
            return found
    raise InputError(
        f"there is no evaluation/{default} here or under ${SOURCE_VARIABLE}. Pass {option}."
    )


def print_report(report: dict[str, Any], failure: str | None = None) -> int:
    """A failure in mid-run keeps its exit code, and loses no record."""
    json.dump(report, sys.stdout, indent=2)  # piece by piece, as a trace's report can be large
    print()
    if failure:
        raise InputError(failure)
    return 0


def exit_code_of(work: Callable[[], int]) -> int:
    """Upstream's scripts end a handled failure with one line and exit 1, where ours exit 2."""
    try:
        return work()
    except (InputError, ArmError, OSError) as error:
        progress.log.error("%s", " ".join(str(error).splitlines()))
        return HANDLED_FAILURE


def replay_fixtures(
    parser: argparse.ArgumentParser,
    arguments: list[str],
    replay: Callable[[Any, Path], tuple[dict[str, Any], str | None]],
) -> int:
    """The rest of a command that runs `--trufflepig` over a single root's manifest."""
    default = "manifests/fixtures.json"
    parser.add_argument("--manifest", type=Path, help=f"default: evaluation/{default}")
    options = parser.parse_args(arguments)

    def work() -> int:
        manifest = evaluation_file(options.manifest, "--manifest", default)
        return print_report(*replay(options.trufflepig, manifest))

    return exit_code_of(work)
