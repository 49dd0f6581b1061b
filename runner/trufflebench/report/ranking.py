"""From arms' results to their ranking, with each cost's Pareto front and each sweep's best arm."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from trufflebench.report.figures import headline_table
from trufflebench.report.presentation import TIME, Cost, Presentations
from trufflebench.verdicts.arms import ArmResults, labels_among, metrics_among
from trufflebench.verdicts.clusters import clusters_of
from trufflebench.verdicts.comparing import shared_tasks
from trufflebench.verdicts.comparison import TableRow
from trufflebench.verdicts.intervals import interval_of_mean
from trufflebench.verdicts.metrics import Metric
from trufflebench.verdicts.ranking import (
    OTHER_TASKS,
    Choice,
    RankedArm,
    RankedCost,
    Ranking,
    Spent,
    pareto_front,
)

_TIE = 1e-9


def ranking_of(
    arms: Sequence[ArmResults], presentations: Presentations, headline: str
) -> Ranking | None:
    """By the headline, or else the first score. The baseline comes first in `arms`."""
    shared = shared_tasks(arms)
    sound = [arm.restricted_to(shared) for arm in arms if arm.shown.status == "ok"]
    owners = metrics_among(sound)
    scores = [
        it
        for it, workload in owners.items()
        if it.kind == "score" and any(arm.results(workload).values(it) for arm in sound)
    ]
    if not (score := min(scores, key=lambda it: it.name != headline, default=None)):
        return None
    workload = owners[score]
    scored = [it for it in sound if it.results(workload).values(score)]
    first = scored[0].results(workload)
    scored = [it for it in scored if not first.is_unlike(it.results(workload), score.name)]
    if len(scored) < 2:
        return None

    means = {it.name: fmean(it.results(workload).values(score).values()) for it in scored}
    ranked = [
        RankedArm(
            name=arm.name,
            rank=1 + sum(it > means[arm.name] + _TIE for it in means.values()),
            mean=means[arm.name],
            interval=_interval(arm, score, workload),
        )
        for arm in scored
    ]
    costs = list(_costs(scored, ranked, presentations))
    # Of arms that score alike, the one that costs less comes first.
    spent = {name: it.value for name, it in costs[0].of.items() if not it.doubt} if costs else {}
    ranked.sort(key=lambda it: (it.rank, spent.get(it.name, math.inf)))
    return Ranking(
        metric=score.name,
        label=labels_among(scored).get(score.name),
        arms=ranked,
        unranked=[it.name for it in sound if it.name not in means],
        costs=costs,
        chosen=list(_choices(arms, ranked)),
        score=score,
    )


def _interval(arm: ArmResults, metric: Metric, workload: str) -> tuple[float, float] | None:
    values = arm.results(workload).values(metric)
    clusters = [[values[task] for task in it] for it in clusters_of(values, arm.origin.tasks)]
    return interval_of_mean(clusters, metric.full_marks if metric.kind == "score" else None)


def _costs(
    arms: Sequence[ArmResults], ranked: Sequence[RankedArm], presentations: Presentations
) -> Iterator[RankedCost]:
    table = headline_table([it.with_means() for it in arms], presentations, labels_among(arms))
    rows = [row for section in table for row in section if row.group]
    rows = [row for row in rows if any(it is not None for it in row.values)]
    measured = {it.group for it in rows if not it.is_stand_in}
    is_one_run = len({it.origin.source for it in arms}) == 1
    for row in rows:
        if not (row.is_stand_in and row.group in measured):
            spent = dict(_spent(arms, row, presentations))
            yield RankedCost(
                key=row.key or "",
                unit=row.unit,
                of=spent,
                front=pareto_front(ranked, spent) if is_one_run or row.group != TIME else [],
                title=row.title,
                group=row.group or "",
            )


def _spent(
    arms: Sequence[ArmResults], row: TableRow, presentations: Presentations
) -> Iterator[tuple[str, Spent]]:
    per_task = [it for it in metrics_among(arms).items() if it[0].name == row.key]
    for arm, value, text in zip(arms, row.values, row.cells, strict=True):
        if value is None:
            continue
        doubt = why_too_low(arm, row.key or "", presentations)
        interval = None
        for metric, workload in per_task:
            interval = _interval(arm, metric, workload)
            if arms[0].results(workload).is_unlike(arm.results(workload), metric.name):
                doubt = f"it is not measured as for {arms[0].name}"
        yield arm.name, Spent(value=value, interval=interval, doubt=doubt, text=text)


def why_too_low(arm: ArmResults, key: str, presentations: Presentations) -> str | None:
    """Why a cost of this arm cannot be taken at its face value."""
    for owner in presentations:
        tasks, part = arm.results(owner.workload).tasks.values(), owner.part(arm.shown.summary)
        if any(it.name == key for it in owner.metrics):
            if any(key in it.censored for it in tasks):
                return "it is a lower bound"
            if any(it.failed for it in tasks):
                return "some of its calls failed"
        is_own = any(isinstance(it, Cost) and it.key == key for it in owner.rows)
        if is_own and part and owner.has_failed_calls(part, key):
            return "some of its calls failed"
    return None


def _choices(arms: Sequence[ArmResults], ranked: Sequence[RankedArm]) -> Iterator[Choice]:
    """Only of a sweep whose arms are all being compared, since the best may be any of them."""
    shown, sweeps = {it.name: it.shown for it in arms}, defaultdict(list)
    compared = {(it.source, it.name_in_source) for it in shown.values()}
    for arm in (shown[it.name] for it in ranked):
        if arm.run and (sweep := arm.run.sweep_of(arm.name_in_source)):
            sweeps[arm.source, sweep].append(arm)
    for (source, sweep), (best, *others) in sweeps.items():
        run = best.run
        assert run
        is_confirming = run.options.manifest and len(run.arms) == 2
        is_whole = all((source, it) in compared for it in run.arms if run.sweep_of(it) == sweep)
        if not (others and is_whole) or is_confirming:
            continue
        baseline = next(it for it in shown.values() if it.source == source and it.status == "ok")
        rival = others[0] if baseline is best else baseline
        command = [
            *("trufflebench", "run", run.config_path),
            *("--manifest", run.held_out_path or OTHER_TASKS),
            *("--arm", rival.name_in_source, "--arm", best.name_in_source),
            *(
                it
                for pair in run.options.binaries.items()
                for it in ("--binary", "{}={}".format(*pair))
            ),
            *(("--sandbox", run.sandbox) if run.sandbox != "docker" else ()),
        ]
        yield Choice(sweep=sweep, arm=best.name, among=1 + len(others), confirm_command=command)
