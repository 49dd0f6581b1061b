"""What the drop-in commands share: where default files lie, and how a failure ends."""

import os
from collections.abc import Callable
from pathlib import Path

from trufflebench import progress
from trufflebench.errors import ArmError, InputError

SOURCE_VARIABLE = "TRUFFLEPIG_SRC"
HANDLED_FAILURE = 1


def evaluation_file(given: Path | None, option: str, default: str) -> Path:
    """The file that was given, or else the one that lay beside upstream's script."""
    if given:
        return given.expanduser()
    checkouts = [Path(), *(Path(it).expanduser() for it in [os.environ.get(SOURCE_VARIABLE)] if it)]
    for checkout in checkouts:
        if (found := checkout / "evaluation" / default).is_file():
            return found
    raise InputError(
        f"there is no evaluation/{default} here or under ${SOURCE_VARIABLE}. Pass {option}."
    )


def exit_code_of(work: Callable[[], int]) -> int:
    """Upstream's scripts end a handled failure with one line and exit 1, where ours exit 2."""
    try:
        return work()
    except (InputError, ArmError, OSError) as error:
        progress.log.error("%s", " ".join(str(error).splitlines()))
        return HANDLED_FAILURE
