"""False verdicts and power when tasks are related, corpora differ, passes linger and tasks tie."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from trufflebench.execution.arm_order import balanced_orders
from trufflebench.tasks.task import Label, Task
from trufflebench.tools.bisect import noise
from trufflebench.tools.bisect.search import Ends
from trufflebench.verdicts.arms import ArmResults, SourceFacts
from trufflebench.verdicts.comparison import ComparedArm, MetricComparison
from trufflebench.verdicts.metrics import Metric, TaskResult, WorkloadResults
from trufflebench.verdicts.sign_flip import SignFlipTest
from trufflebench.verdicts.verdicts import judge

SIMULATIONS = int(os.environ.get("SIMULATIONS", "1000"))
_SCORE, _TIME = Metric("score", "Score"), Metric("time", "Time", "timing")
_ROUNDS, _NOISE = 10, 0.02  # the second is the SD of a pass's log time
_Floats = NDArray[np.float64]


def measure() -> Iterator[str]:
    yield f"{SIMULATIONS:,} simulations each. Targets: at most 6.7% false, at least 93% covered."
    for case in (_corpora, _copies, _lingering, _ties, _bisected_ends):
        yield from case(np.random.default_rng(0))


def _corpora(generator: np.random.Generator) -> Iterator[str]:
    def simulate(count: int, tasks: int, effects: _Floats) -> list[MetricComparison]:
        origin = _origin([(f"c{n // tasks}", n) for n in range(count * tasks)])
        differences = _outcomes(generator, effects.repeat(tasks, axis=1))
        return [_scored(origin, it) for it in differences]

    def is_wider(row: MetricComparison) -> bool:
        return row.holds_for == "corpora_like_them"

    for spread in (0.05, 0.1):
        effects = generator.normal(0, spread, (SIMULATIONS, 3))
        drawn = simulate(3, 67, effects)
        level = simulate(3, 67, effects - effects.mean(axis=1, keepdims=True))
        yield (
            f"3 corpora of 67 tasks, effects of SD {spread}: arms equal over these corpora get "
            f"{_rate(level)} false verdicts; arms equal over corpora like them get "
            f"{_rate(drawn, is_wider)} false claims of that, and {_rate(drawn)} verdicts on these"
        )
    equal, better = (
        simulate(8, 25, generator.normal(it, 0.1, (SIMULATIONS, 8))) for it in (0, 0.1)
    )
    yield (
        f"8 corpora of 25 tasks, SD 0.1: {_rate(equal, is_wider)} false claims on corpora like "
        f"them; power for a gain of 0.1 is {_rate(better, is_wider)} for that claim, and "
        f"{_rate(better)} for these corpora"
    )


def _copies(generator: np.random.Generator) -> Iterator[str]:
    alone, in_threes = (_origin([("c", n // size) for n in range(60)]) for size in (1, 3))
    for case, gain, copies in (
        ("one outcome, equal arms (false verdicts)", 0, 3),
        ("one outcome, a gain of 0.3 (power)", 0.3, 3),
        ("their own outcomes, a gain of 0.2 (power)", 0.2, 1),
    ):
        gains = np.full((SIMULATIONS, 60 // copies), gain)
        differences = _outcomes(generator, gains, 0.4).repeat(copies, axis=1)
        by_task, by_cluster = ([_scored(at, it) for it in differences] for at in (alone, in_threes))
        yield f"60 tasks in threes, with {case}: {_rate(by_cluster)}; by task, {_rate(by_task)}"


def _lingering(generator: np.random.Generator) -> Iterator[str]:
    names = "abc"
    balanced = list(islice(balanced_orders(names), _ROUNDS))
    rotating = [[*names[n % 3 :], *names[: n % 3]] for n in range(_ROUNDS)]

    def rate(orders: list[list[str]], lingering: float, slowdown: float) -> str:
        passes = np.array([names.index(name) for order in orders for name in order])
        logs = generator.normal(0, _NOISE, (SIMULATIONS, len(passes)))
        culprits = np.arange(SIMULATIONS)[:, None] % 3  # each arm in turn
        logs[:, 1:] += math.log1p(lingering) * (passes[:-1] == culprits)
        logs += math.log1p(slowdown) * (passes == 1)
        timed = [_timed([np.exp(it[passes == arm]) for arm in range(3)]) for it in logs]
        return _share([any(map(_is_decided, rows[:1] if slowdown else rows)) for rows in timed])

    for case, lingering, slowdown in (
        ("one leaves the host 5% slower for a pass (false verdicts)", 0.05, 0),
        ("one is 3% slower, and none lingers (power)", 0, 0.03),
    ):
        now, otherwise = (rate(it, lingering, slowdown) for it in (balanced, rotating))
        yield f"3 arms, {_ROUNDS} rounds, 2% noise, {case}: {now}; in rotation, {otherwise}"


def _ties(generator: np.random.Generator) -> Iterator[str]:
    @cache
    def intervals(tasks: int, won: int, lost: int) -> _Floats:
        differences = np.repeat([1.0, -1.0, 0.0], [won, lost, tasks - won - lost])
        row = _scored(SourceFacts("simulated", "simulated", False), differences)
        return np.array([row.interval, SignFlipTest(differences.tolist()).interval()])

    for tasks in (12, 36, 50, 100, 200):
        coverage, widths = [], []
        for loss, won in ((0.02, 0), (0.05, 0), (0.075, 0), (0.1, 0), (0.02, 0.02), (0.1, 0.02)):
            counts = generator.multinomial(
                tasks, [won, won + loss, 1 - 2 * won - loss], SIMULATIONS
            )
            ends = np.array([intervals(tasks, int(up), int(down)) for up, down, _ in counts])
            coverage.append(((ends[..., 0] <= -loss) & (-loss <= ends[..., 1])).mean(axis=0))
            widths.append((ends[..., 1] - ends[..., 0]).mean(axis=0))
        (now, narrow), width = np.min(coverage, axis=0), np.mean(widths, axis=0)
        yield (
            f"{tasks} tasks, losses of 0.02 to 0.1: covers at least {now:.1%}, and is "
            f"{width[0]:.3f} wide; not widened, {narrow:.1%} and {width[1]:.3f}; same verdicts"
        )


def _bisected_ends(generator: np.random.Generator) -> Iterator[str]:
    for case, slowdown in (("equal (false)", 0), ("5% apart (power)", 0.05)):
        times = generator.lognormal(0, _NOISE, (SIMULATIONS, 2, noise.PAIRS_TO_TEST))
        times[:, 1] *= 1 + slowdown
        changes = (noise.differences(good, bad, is_time=True) for good, bad in times)
        paired = _share([bool(noise.significant_change(it)) for it in changes])
        ranges = _share([not Ends(good[:2], bad[:2]).overlap for good, bad in times])
        yield f"bisect, ends {case}, 2% noise: {paired} told apart; by two runs each, {ranges}"


def _outcomes(generator: np.random.Generator, gains: _Floats, differing: float = 0.2) -> _Floats:
    """1, -1 or 0 for each task, with the given means."""
    draws, either = generator.random(gains.shape), np.maximum(differing, np.abs(gains))
    return np.where(draws < (either + gains) / 2, 1.0, np.where(draws < either, -1.0, 0.0))


def _origin(labels: Sequence[tuple[str, int]]) -> SourceFacts:
    """For each task, its corpus and the number of its labelled file."""
    tasks = {
        str(n): Task(str(n), f"query {n}", [Label(corpus, f"{file}.rs", "")])
        for n, (corpus, file) in enumerate(labels)
    }
    return SourceFacts("simulated", "simulated", held_out_claim=False, tasks=tasks)


_OUTCOMES = {hit: TaskResult({_SCORE.name: float(hit)}) for hit in (False, True)}


def _scored(origin: SourceFacts, differences: _Floats) -> MetricComparison:
    results = [
        WorkloadResults(
            metrics=[_SCORE], tasks={str(n): _OUTCOMES[hit] for n, hit in enumerate(hits.tolist())}
        )
        for hits in (differences <= 0, differences >= 0)
    ]
    return _judged(_SCORE, origin, results)[0]


def _timed(times: list[_Floats]) -> list[MetricComparison]:
    results = [WorkloadResults(metrics=[_TIME], rounds={_TIME.name: it.tolist()}) for it in times]
    return _judged(_TIME, _origin([]), results)


def _judged(
    metric: Metric, origin: SourceFacts, results: list[WorkloadResults]
) -> list[MetricComparison]:
    shown = ComparedArm(name="arm", name_in_source="arm", source=origin.source, status="ok")
    baseline, *others = (ArmResults(shown, origin, {"simulated": it}) for it in results)
    rows, _ = judge(metric, "simulated", [(baseline, it) for it in others], 0.1)
    return list(rows.values())


def _is_decided(row: MetricComparison) -> bool:
    return row.verdict != "cannot_tell"


def _rate(
    rows: list[MetricComparison], counts: Callable[[MetricComparison], bool] = _is_decided
) -> str:
    return _share(list(map(counts, rows)))


def _share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes) / len(outcomes):.1%}"
