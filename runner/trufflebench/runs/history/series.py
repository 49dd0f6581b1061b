"""Each figure of each arm, through the runs of a history."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, geometric_mean
from typing import Any

from trufflebench.report.figures import RESOURCES
from trufflebench.report.presentation import MILLISECONDS, TIME, Cost, Presentation
from trufflebench.report.ranking import why_too_low
from trufflebench.runs.comparing import presentations
from trufflebench.verdicts.arms import ArmResults, labels_among
from trufflebench.verdicts.history import Series
from trufflebench.verdicts.metrics import Metric

Track = Sequence[ArmResults | None]  # an arm in each run in which it is ok


def pinned_arm(tracks: Mapping[str, Track]) -> str | None:
    """An arm that is in most runs, with the same program and settings in all of them."""
    steady = [
        name
        for name, track in tracks.items()
        if 2 * sum(map(bool, track)) > len(track) and len({identity(it) for it in track if it}) == 1
    ]
    return max(steady, key=lambda name: sum(map(bool, tracks[name])), default=None)


def identity(arm: ArmResults) -> str:
    """Its program and settings, as text that is equal for runs of the same arm."""
    assert arm.shown.run
    record = arm.shown.run.arms[arm.name]
    # A commit is compiled again on each new host, and seldom to the same bytes.
    built = {"binary_sha256", "image_id", "toolchain"} if record.build.commit else {"image_id"}
    left_out: Any = {"build": built, "runtime": True, "gpu_uuid": True, "rerank_gpu_uuid": True}
    return record.model_dump_json(exclude=left_out)


def series_of(tracks: Mapping[str, Track], pinned: str | None, headline: str) -> Iterator[Series]:
    """A time is judged only as a ratio to that of the pinned arm in the same run."""
    for owner in (*presentations(), RESOURCES):
        metrics = (it for it in owner.metrics if it.by_default != "hidden" or it.name == headline)
        figures: list[Metric | Cost[Any]] = [*metrics, *_costs(owner, tracks)]
        for figure in figures:
            own = {name: _series(name, track, owner, figure) for name, track in tracks.items()}
            is_time = (
                figure.kind == "timing" if isinstance(figure, Metric) else figure.group == TIME
            )
            for name, series in own.items():
                both = [series]
                if is_time:
                    both = [series.model_copy(update={"is_judged": False})]
                    both += [_ratio(series, own[pinned])] if pinned and pinned != name else []
                yield from (it for it in both if any(value is not None for value in it.values))


def _costs(owner: Presentation[Any], tracks: Mapping[str, Track]) -> list[Cost[Any]]:
    """The costs that the report charts. A workload with timing metrics needs none."""
    if any(it.kind == "timing" for it in owner.metrics):
        return []
    costs = [it for it in owner.rows if isinstance(it, Cost) and it.group]
    arms = [it for track in tracks.values() for it in track if it]
    known = {
        it.group for it in costs if not it.is_stand_in if any(_cost(of, owner, it) for of in arms)
    }
    return [it for it in costs if not (it.is_stand_in and it.group in known)]


def _series(arm: str, track: Track, owner: Presentation[Any], figure: Metric | Cost[Any]) -> Series:
    shared: dict[str, Any] = {"arm": arm, "can_bisect": owner.can_bisect}
    if isinstance(figure, Cost):
        return Series(
            metric=figure.key,
            values=[it and _cost(it, owner, figure) for it in track],
            title=figure.title,
            unit=figure.unit.name,
            scale=figure.unit.scale,
            **shared,
        )
    arms = [it for it in track if it]
    shared |= {"metric": figure.name, "title": figure.titled(labels_among(arms).get(figure.name))}
    if figure.kind == "timing":
        rounds = (
            it.results(owner.workload).rounds.get(figure.name) if it else None for it in track
        )
        values = [geometric_mean(filter(None, it)) if it and all(it) else None for it in rounds]
        return Series(values=values, unit=MILLISECONDS.name, scale=MILLISECONDS.scale, **shared)
    by_task = [_by_task(it, arms[-1], owner.workload, figure) if it else {} for it in track]
    values = [fmean(it.values()) if it else None for it in by_task]
    if figure.kind == "cost":
        return Series(values=values, unit=figure.unit, **shared)
    return Series(values=values, unit="", full_marks=figure.full_marks, by_task=by_task, **shared)


def _by_task(
    arm: ArmResults, newest: ArmResults, workload: str, metric: Metric
) -> Mapping[str, float]:
    """Empty if the values are too low or were measured differently, which is no change."""
    results = arm.results(workload)
    is_too_low = metric.kind == "cost" and why_too_low(arm, metric.name, presentations())
    is_unlike = results.is_unlike(newest.results(workload), metric.name)
    return {} if is_too_low or is_unlike else results.values(metric)


def _cost(arm: ArmResults, owner: Presentation[Any], cost: Cost[Any]) -> float | None:
    """A cost covers a whole run, so it is None if the run had tasks that others lack."""
    part = None if arm.shown.has_tasks_left_out else owner.valid_part(arm.shown.summary)
    return cost.read(part) if part and not why_too_low(arm, cost.key, presentations()) else None


def _ratio(series: Series, pinned: Series) -> Series:
    pairs = zip(series.values, pinned.values, strict=True)
    return series.model_copy(
        update={
            "values": [own / other if own and other else None for own, other in pairs],
            "relative_to": pinned.arm,
            "title": f"{series.title} relative to {pinned.arm}",
            "unit": "times",
            "scale": 1,
        }
    )
