"""The state file: what a trial has spent. Checked by hand, as pydantic is slow to import."""

from pathlib import Path
from typing import Any

from trufflebench.support.errors import InputError
from trufflebench.support.saved import UnfitFileError, parse_json, read_bytes

State = dict[str, Any]

_FRESH: State = {"calls": 0, "emitted_tokens": 0, "started_at": None, "elapsed_seconds": 0.0}
_COUNTS = ("calls", "emitted_tokens", "refusals")
_TIMES = ("started_at", "elapsed_seconds")
_LARGEST = 2**53


def read_state(path: Path) -> State:
    """A missing file or key is fresh, and other keys are kept. Anything damaged is an error."""
    try:
        stored = parse_json(path, read_bytes(path))
    except UnfitFileError as error:
        if isinstance(error.__cause__, FileNotFoundError):
            return dict(_FRESH)
        raise _damaged(path, error.fault) from error
    if not isinstance(stored, dict):
        raise _damaged(path, "is not a JSON object")
    for key, value in stored.items():
        if key in _COUNTS and not _is_amount(value, int):
            raise _damaged(path, f"{key}: is {value!r:.40}, not a whole number of 0 or more")
        unstarted = key == "started_at" and value is None
        if key in _TIMES and not unstarted and not _is_amount(value, int, float):
            raise _damaged(path, f"{key}: is {value!r:.40}, not a number of seconds")
    return _FRESH | stored


def _is_amount(value: Any, *types: type) -> bool:
    return type(value) in types and 0 <= value < _LARGEST


def _damaged(path: Path, fault: str) -> InputError:
    return InputError(
        f"{path}: {fault}. What the trial has spent is unknown, so nothing was run. "
        "Restore the file from the log, or start a new trial with another state file."
    )
