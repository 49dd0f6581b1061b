"""Runs in order and where their figures changed, as `history --json` prints it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import median
from typing import Literal

from pydantic import Field

from trufflebench.record.events import Record

LEAST_CHANGE_OF_A_COST = 0.05  # memory and time never repeat, so a smaller step is seldom real


class PastRun(Record):
    run: str  # its directory
    started_at: str
    commit: str | None  # of the build that moves from run to run


class Series(Record):
    """One figure of one arm."""

    arm: str
    metric: str
    values: list[float | None]  # one for each run
    relative_to: str | None = None  # the pinned arm, if the values are ratios to its own
    is_judged: bool = True
    title: str = Field(exclude=True)
    unit: str = Field(exclude=True)
    scale: float = Field(default=1, exclude=True)  # from a value to that unit
    full_marks: float | None = Field(default=None, exclude=True)  # None for a cost
    can_bisect: bool = Field(exclude=True)
    by_task: Sequence[Mapping[str, float]] = Field(default=(), exclude=True)  # for a score


class FlippedTask(Record):
    task_id: str
    before: float
    after: float


class Change(Record):
    arm: str
    metric: str
    run: str  # the first at the new level
    previous_run: str  # the last at the old one
    before: float  # this and the next are medians over the runs at each level
    after: float
    direction: Literal["better", "worse"]
    tasks: list[FlippedTask]  # the largest loss first
    remarks: list[str] = []  # what else changed there, which could be the cause
    bisect_command: list[str] | None = None
    series: Series = Field(exclude=True)
    place: int = Field(exclude=True)  # of `run`, among the runs


class History(Record):
    format: Literal[1] = 1
    ordered_by: Literal["commit", "time"]
    tasks: int  # those that every run has
    headline: str
    pinned: str | None
    runs: list[PastRun]
    changes: list[Change]
    series: list[Series]
    drift: list[str]
    unreadable: list[str]
    warnings: list[str]
    notes: list[str]


def changes_in(series: Sequence[Series], runs: Sequence[str]) -> list[Change]:
    from trufflebench.verdicts.steps import find_steps  # numpy is slow to import

    judged = [it for it in series if it.is_judged]
    steps = find_steps([_on_an_even_scale(it) for it in judged])
    changes = (it for own in zip(judged, steps, strict=True) for it in _changes(*own, runs))
    return sorted(changes, key=lambda it: (it.place, it.arm))


def _on_an_even_scale(series: Series) -> list[float | None]:
    if series.full_marks:
        return series.values
    return [math.log(it) if it else None for it in series.values]


def _changes(series: Series, steps: list[int], runs: Sequence[str]) -> Iterator[Change]:
    """Steps that are each too small to mark still add up, from the level of the last mark."""
    levels = [
        {run: value for run in range(*it) if (value := series.values[run]) is not None}
        for it in pairwise([0, *steps, len(runs)])
    ]
    marked = levels[0]
    for start, (last, now) in zip(steps, pairwise(levels), strict=True):
        if not (then := next((it for it in (last, marked) if _differ(series, it, now)), None)):
            continue
        before, after, marked = median(then.values()), median(now.values()), now
        drift = f"{series.title} got there in several small steps, after {runs[max(then)]}."
        yield Change(
            arm=series.arm,
            metric=series.metric,
            run=runs[start],
            previous_run=runs[max(then)],
            before=before,
            after=after,
            direction="better" if (after > before) == bool(series.full_marks) else "worse",
            tasks=_flipped(series.by_task, list(then), list(now)) if series.by_task else [],
            remarks=[] if then is last else [drift],
            series=series,
            place=start,
        )


def _differ(series: Series, one: Mapping[int, float], other: Mapping[int, float]) -> bool:
    least = 1e-9 if series.full_marks else LEAST_CHANGE_OF_A_COST
    return not math.isclose(median(one.values()), median(other.values()), rel_tol=least)


def _flipped(
    by_task: Sequence[Mapping[str, float]], old: list[int], new: list[int]
) -> list[FlippedTask]:
    """Compares each task's medians, so that one which only flickers is not listed."""
    flipped = []
    for task in by_task[new[0]]:
        before, after = (median(by_task[run][task] for run in it) for it in (old, new))
        if not math.isclose(before, after):
            flipped.append(FlippedTask(task_id=task, before=before, after=after))
    return sorted(flipped, key=lambda it: it.after - it.before)
