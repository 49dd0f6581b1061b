"""Why a commit gives no task."""

from enum import StrEnum


class Reason(StrEnum):
    """A commit is counted once, under the first reason that applies to it."""

    MERGE = "is a merge"
    UPKEEP = "is a revert, release, refactoring or other upkeep, by its message"
    VAGUE = "has a message that says too little"
    BULK = "changes too many files, places or lines"
    GENERATED = "changes only generated or vendored code"
    NO_CODE = "changes only tests, examples, prose, settings, build files or type stubs"
    CI = "changes the settings of CI or a linter too"
    FORMATTING = "changes only formatting, comments, docstrings, imports or type hints"
    ONLY_ADDS = "only or mostly adds lines"
    RESTATES = "seems to say the same thing another way"
    NOT_AT_BASE = "mostly changes code that the base lacks"
    UNINDEXED = "changes a file that no arm can search"
    NEAR_DUPLICATE = "nearly repeats an earlier task"
    NAMES_FILE = "names its file"


class DroppedError(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason
