"""Noticing that a run's journals have lost lines, before anything is graded or added to them."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from trufflebench.record.run import SUMMARY_FILE, RunRecord
from trufflebench.record.seals import check_seals
from trufflebench.record.summary import Summary
from trufflebench.support.documents import parse_json, read_bytes
from trufflebench.support.errors import InputError, Problems

# The keys of a summary that count lines of a journal.
_COUNTS = ("samples", "tool_calls", "requests", "logged_attempts")


def check_journals(directory: Path, run: RunRecord, arms: Iterable[str] | None = None) -> None:
    problems, summarized = Problems(), _summarized_arms(directory)
    for arm in arms or run.arms:
        seals = summarized.get(arm, {}).get("seals")
        with problems.collecting():
            check_seals(directory / arm, run, at_least=seals if type(seals) is int else 1)
    problems.raise_if_any()


def check_no_worse(directory: Path, run: RunRecord, summary: Summary) -> None:
    """Format 1 has no seals, so its stored summary is the only sign that lines were lost."""
    for name, then in _summarized_arms(directory).items():
        if (arm := summary.arms.get(name)) is None:
            continue
        now = arm.model_dump(mode="json")
        is_fixed = then.get("status") in ("ok", "void") and not run.options.keep_going
        if is_fixed and then["status"] != arm.status:
            change = f"would turn from {then['status']} to {arm.status}"
        elif run.format == 1 and (fewer := _line_counts(then) - _line_counts(now)):
            change = f"would rest on fewer {min(fewer).replace('_', ' ')}"
        else:
            continue
        raise InputError(
            f"{directory / name}: its journals are not those that were graded, as the arm "
            f"{change}. Restore them from a copy of the run, or move {SUMMARY_FILE} away to "
            "grade what is there."
        )


def _summarized_arms(directory: Path) -> dict[str, dict[str, Any]]:
    """Empty if the summary is missing or damaged, since grading is what restores that."""
    path = directory / SUMMARY_FILE
    with suppress(InputError, LookupError, TypeError, AttributeError):
        arms = parse_json(path, read_bytes(path))["arms"]
        return {name: arm for name, arm in arms.items() if isinstance(arm, dict)}
    return {}


def _line_counts(data: Any) -> Counter[str]:
    counts: Counter[str] = Counter()
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        if key in _COUNTS and type(value) is int:
            counts[str(key)] += value
        elif key == "checks" and isinstance(value, list):
            counts["checks"] += len(value)
        elif isinstance(value, dict | list):
            counts += _line_counts(value)
    return counts
