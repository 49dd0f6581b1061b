"""What a history says, as plain text. Each output escapes it in its own way."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from trufflebench.report.comparison_wording import counted
from trufflebench.verdicts.history import Change, FlippedTask, History, PastRun, Series


class Event(NamedTuple):
    """All that changed for one arm at one run."""

    heading: str
    changes: list[Change]
    flipped: Change | None  # the first of them that has tasks
    remarks: list[str]
    bisect_command: list[str] | None


def heading(history: History) -> str:
    first, last = (it.started_at[:10] for it in (history.runs[0], history.runs[-1]))
    facts = [f"{counted(len(history.runs), 'run')} in order of {history.ordered_by}"]
    facts += [counted(history.tasks, "task")] * bool(history.tasks)
    facts += [f"{first} to {last}"] * (history.ordered_by == "time")
    return ", ".join(facts) + (" (DRIFT: not like with like)" if history.drift else "")


def finding(history: History) -> str:
    places = {(it.arm, it.run) for it in history.changes}
    worse = {(it.arm, it.run) for it in history.changes if it.direction == "worse"}
    if not places:
        return "No lasting change was found"
    return f"{counted(len(places), 'lasting change')}, {len(worse) or 'none'} for the worse"


def alerts(history: History) -> Iterator[str]:
    yield from (f"Unreadable: {it}" for it in history.unreadable)
    yield from (f"Drift: {it}" for it in history.drift)
    yield from (f"Warning: {it}" for it in history.warnings)


def events(history: History) -> Iterator[Event]:
    for (place, arm), own in groupby(history.changes, lambda it: (it.place, it.arm)):
        changes, run = list(own), history.runs[place]
        yield Event(
            f"{arm} changed at {run.run} ({run_label(run)})",
            changes,
            next((it for it in changes if it.tasks), None),
            list(dict.fromkeys(remark for it in changes for remark in it.remarks)),
            next(filter(None, (it.bisect_command for it in changes)), None),
        )


def run_label(run: PastRun) -> str:
    return run.commit[:8] if run.commit else run.started_at[:10]


def value_text(series: Series, value: float) -> str:
    if series.full_marks:
        return f"{value:.3f}"
    scaled = value * series.scale
    return f"{scaled:,.{0 if scaled >= 100 else 2}f} {series.unit}"


def change_text(change: Change) -> str:
    before, after = (value_text(change.series, it) for it in (change.before, change.after))
    return f"{change.series.title} went from {before} to {after}"


def task_text(task: FlippedTask) -> str:
    return f"{task.task_id}: {task.before:.3g} -> {task.after:.3g}"
