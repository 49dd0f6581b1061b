"""Options that the drop-in commands share, and where their default files lie."""

import argparse
import math
import os
from collections.abc import Callable
from pathlib import Path

from trufflebench.support.errors import InputError

SOURCE_VARIABLE = "TRUFFLEPIG_SRC"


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


def named_directory(text: str) -> tuple[str, Path]:
    name, _, directory = text.partition("=")
    if not (name and directory):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=DIR")
    return name, Path(directory).expanduser()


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
