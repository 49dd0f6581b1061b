"""From stored runs to their history."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from trufflebench.record.run import RUN_FILE, RunRecord
from trufflebench.record.summary import state_of
from trufflebench.report.presentation import GradedRun
from trufflebench.runs.comparing import arms_of_run
from trufflebench.runs.history.order import order_of, start_of
from trufflebench.runs.history.series import Track, identity, pinned_arm, series_of
from trufflebench.runs.naming import run_directory
from trufflebench.runs.reading import read_run
from trufflebench.support.documents import some, suggest
from trufflebench.support.errors import InputError, Problems
from trufflebench.verdicts.arms import ArmResults
from trufflebench.verdicts.comparing import drift_between, shared_tasks
from trufflebench.verdicts.history import Change, History, PastRun, Series, changes_in
from trufflebench.verdicts.metrics import DEFAULT_HEADLINE
from trufflebench.verdicts.steps import FEWEST_RUNS
from trufflebench.workloads.search_losses import bisect_command, setup_of


class _Run(NamedTuple):
    name: str
    record: RunRecord
    arms: list[ArmResults]


def read_history(
    sources: Sequence[str], pinned: str | None = None, *, allow_drift: bool = False
) -> History:
    problems = Problems()
    given = list(_read(sources, problems))
    if not given:
        raise problems.as_error()
    order = order_of([it.record for it in given])
    runs = [given[it] for it in order.places]
    origins = [it.arms[0].origin for it in runs]
    drift = [it for pair in pairwise(origins) for it in drift_between(pair)]
    if drift and not allow_drift:
        raise InputError(
            *drift,
            "These are not like with like. Name only the runs since then, or pass --allow-drift "
            "to follow the tasks that are valid in all.",
        )
    arms = [arm for it in runs for arm in it.arms]
    shared, had = shared_tasks(arms), {task for it in arms for task in it.task_ids}
    if had and not shared:
        raise InputError("the runs have no valid task in common. Name runs of the same tasks.")
    tracks = _tracks(runs, shared)
    if pinned and pinned not in tracks:
        raise InputError(f"--pinned: there is no arm {pinned!r}. {suggest(pinned, tracks)}")
    pinned, headline = pinned or pinned_arm(tracks), origins[-1].headline or DEFAULT_HEADLINE
    series = sorted(series_of(tracks, pinned, headline), key=lambda it: it.metric != headline)
    names = [it.name for it in runs]
    return History(
        ordered_by="commit" if order.is_by_commit else "time",
        tasks=len(shared),
        headline=headline,
        pinned=pinned,
        runs=[
            PastRun(run=it.name, started_at=it.record.started_at, commit=order.commits[place])
            for it, place in zip(runs, order.places, strict=True)
        ],
        changes=[
            _explained(it, tracks, names.index(it.previous_run), order.is_by_commit)
            for it in changes_in(series, names)
        ],
        series=series,
        drift=drift,
        unreadable=list(dict.fromkeys(problems.found)),
        warnings=list(_warnings(runs, series, headline, sorted(had - shared))),
        notes=[*filter(None, [order.note]), *_note_on_times(series, pinned)],
    )


def _read(sources: Sequence[str], problems: Problems) -> Iterator[_Run]:
    seen: set[Path] = set()
    for source in sources:
        with problems.collecting():
            path = run_directory(source)
            if path.resolve() in seen:  # one run twice would pass for a figure that repeats
                continue
            seen.add(path.resolve())
            stored = read_run(path, problems)
            if stored.run and stored.summary and _has_a_start(stored.run, path, problems):
                run = GradedRun(path, stored.summary, stored.run, stored.manifest, None, problems)
                if arms := arms_of_run(run):
                    yield _Run(str(path), stored.run, arms)


def _has_a_start(record: RunRecord, path: Path, problems: Problems) -> bool:
    with problems.blaming(path / RUN_FILE, "started_at"):
        return bool(start_of(record))
    return False


def _tracks(runs: Sequence[_Run], shared: set[str]) -> dict[str, Track]:
    sound = [{it.name: it for it in run.arms if it.shown.status == "ok"} for run in runs]
    names = dict.fromkeys(name for it in reversed(sound) for name in it)
    return {
        name: [it[name].restricted_to(shared) if name in it else None for it in sound]
        for name in names
    }


def _explained(
    change: Change, tracks: Mapping[str, Track], previous: int, is_in_order: bool
) -> Change:
    def sides(arm: str) -> tuple[ArmResults, ArmResults]:
        old, new = tracks[arm][previous], tracks[arm][change.place]
        assert old
        assert new
        return old, new

    (old, new), pinned = sides(change.arm), change.series.relative_to
    remarks, command = [*change.remarks, *_causes(old, new)], None
    if pinned and len(set(map(identity, sides(pinned)))) > 1:
        remarks.append(f"The pinned arm {pinned} changed there, which moves every ratio to it.")
    elif change.direction == "worse" and change.series.can_bisect:
        options = ("--metric", change.metric, *(() if is_in_order else ["--either-order"]))
        command = bisect_command(old.shown, new.shown, options)
    return change.model_copy(update={"remarks": remarks, "bisect_command": command})


def _causes(old: ArmResults, new: ArmResults) -> Iterator[str]:
    """What could explain a change, besides new code."""
    for aspect, now in new.origin.setting.items():
        if (then := old.origin.setting.get(aspect, now)) != now:
            yield f"The {aspect} changed there, from {then} to {now}."
    if old.origin.corpora != new.origin.corpora:
        yield "The corpora changed there."
    assert old.shown.run
    assert new.shown.run
    if old.shown.run.trufflebench != new.shown.run.trufflebench:
        yield f"trufflebench changed there, to {new.shown.run.trufflebench}."
    before, after = old.shown.run.arms[old.name], new.shown.run.arms[new.name]
    if setup_of(before) != setup_of(after):
        yield "The arm's settings changed there."
    elif before.build == after.build:
        yield "The arm's program is the same on both sides, so the cause lies outside it."


def _warnings(
    runs: Sequence[_Run], series: Sequence[Series], headline: str, left_out: list[str]
) -> Iterator[str]:
    if len(runs) < FEWEST_RUNS:
        yield f"a change needs {FEWEST_RUNS} runs or more to show. `compare` tests two runs."
    if left_out:
        yield f"left out, as not the same valid task in every run: {some(left_out)}"
    unsound: dict[str, list[str]] = {}
    for run in runs:
        for arm in (it for it in run.arms if it.shown.status != "ok"):
            unsound.setdefault(f"{arm.name} {state_of(arm.shown.status)}", []).append(run.name)
    yield from (f"{what} in {some(names)}, which leaves a gap" for what, names in unsound.items())
    for it in (it for it in series if it.metric == headline and it.full_marks and runs[2:]):
        earlier, last, newest = it.values[-3:]
        if earlier == last != newest and last is not None and newest is not None:
            yield (
                f"{it.title} of {it.arm} went from {last:.3f} to {newest:.3f} in the newest run. "
                "Further runs will show whether that lasts."
            )


def _note_on_times(series: Sequence[Series], pinned: str | None) -> Iterator[str]:
    if any(it.relative_to for it in series):
        yield f"Times are judged as a ratio to those of {pinned} in the same run."
    elif not all(it.is_judged for it in series):
        yield (
            "Times are not judged, since a slower host would pass for a slower arm. Add an arm "
            "whose build never changes to each run, or name one with --pinned."
        )
