"""One metric's verdicts: pairing each arm with the baseline, testing, and correcting."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from trufflebench.support.documents import some
from trufflebench.verdicts.arms import ArmResults, SourceFacts, labels_among, metrics_among
from trufflebench.verdicts.clusters import clusters_of
from trufflebench.verdicts.comparison import (
    Claim,
    CorpusDifference,
    MetricComparison,
    Verdict,
    Withheld,
)
from trufflebench.verdicts.intervals import widened
from trufflebench.verdicts.metrics import ALPHA, DEFAULT_HEADLINE, Metric, WorkloadResults

POWER = 0.8
_MOST_PAIRS = 10**9


class _UnfairError(Exception):
    """Why two arms cannot be paired on a metric."""


class _Side(NamedTuple):
    name: str
    origin: SourceFacts
    results: WorkloadResults


class _Sample(NamedTuple):
    """The differences, summed within each cluster of tasks. A round is a cluster of one."""

    sums: list[float]
    sizes: list[int]
    detectable: float  # in the unit of the differences
    losable: int  # the clusters in which the arm could have done worse
    means: tuple[float, float] | None = None
    reach: float | None = None  # how far a task that was not sampled could differ
    by_corpus: Mapping[str, list[float]] = {}


class _Pairs(NamedTuple):
    baseline: _Side
    arm: _Side
    label: str | None
    sample: _Sample


def judge(
    metric: Metric,
    workload: str,
    arm_pairs: Sequence[tuple[ArmResults, ArmResults]],
    detectable: float,
) -> tuple[dict[int, MetricComparison], dict[int, Withheld]]:
    """Each pair is a baseline and an arm, both ok. The results are keyed by its position."""
    paired, withheld = {}, {}
    for number, arms in enumerate(arm_pairs):
        baseline, arm = (_Side(it.name, it.origin, it.results(workload)) for it in arms)
        label = labels_among(arms).get(metric.name)
        lacking = [it for it in (baseline, arm) if not _has(it.results, metric)]
        if len(lacking) == 2:
            continue
        is_unlike = baseline.results.is_unlike(arm.results, metric.name)
        try:
            if is_unlike:
                raise _UnfairError(_unlike(metric, baseline, arm))
            if lacking:
                why = lacking[0].results.lacking.get(metric.name, "{arm} has no such figures.")
                raise _UnfairError(why.format(arm=lacking[0].name))
            pair = _by_round if metric.kind == "timing" else _by_task
            paired[number] = _Pairs(baseline, arm, label, pair(metric, baseline, arm, detectable))
        except _UnfairError as error:
            withheld[number] = Withheld(
                baseline=baseline.name,
                arm=arm.name,
                metric=metric.name,
                reason=str(error),
                title=metric.titled(label),
                fails_guard=is_unlike and metric.is_guarded,
            )
    return dict(zip(paired, _test(metric, workload, list(paired.values())), strict=True)), withheld


def unlike_figures(arms: Sequence[ArmResults]) -> list[str]:
    """Warnings for a table of these arms' means, which has no verdicts to withhold."""
    titles: dict[str, list[str]] = defaultdict(list)
    for metric, workload in metrics_among(arms).items():
        sides = (_Side(it.name, it.origin, it.results(workload)) for it in arms)
        pairs = (
            it
            for it in combinations(sides, 2)
            if it[0].results.is_unlike(it[1].results, metric.name)
        )
        if metric.by_default != "hidden" and (pair := next(pairs, None)):
            titles[_unlike(metric, *pair)].append(metric.title)
    return [f"{', '.join(them)}: {reason}" for reason, them in titles.items()]


def _unlike(metric: Metric, *sides: _Side) -> str:
    ways = (f"{it.name} {' and '.join(sorted(it.results.footing[metric.name]))}" for it in sides)
    return f"{', while '.join(ways)}, so the figures are not measured alike."


def _has(results: WorkloadResults, metric: Metric) -> bool:
    return bool(results.rounds.get(metric.name) or results.values(metric))


def _by_task(metric: Metric, baseline: _Side, arm: _Side, detectable: float) -> _Sample:
    before, after = baseline.results.values(metric), arm.results.values(metric)
    if before.keys() != after.keys():
        raise _UnfairError("the two arms have it for different tasks.")
    if metric.kind == "cost":
        _check_costs(metric, baseline)
        _check_costs(metric, arm)
    means = fmean(before.values()), fmean(after.values())
    differences = {task: after[task] - before[task] for task in before}
    tasks = baseline.origin.tasks or arm.origin.tasks
    clusters = clusters_of(before, tasks)
    by_corpus = defaultdict(list)
    for task in filter(tasks.__contains__, before):
        by_corpus[tasks[task].group("corpus") or ""].append(differences[task])
    is_score = metric.kind == "score"
    return _Sample(
        sums=[math.fsum(differences[task] for task in it) for it in clusters],
        sizes=list(map(len, clusters)),
        detectable=detectable * (metric.full_marks if is_score else means[0]),
        losable=sum(not is_score or any(before[task] for task in it) for it in clusters),
        means=means,
        reach=metric.full_marks if is_score else _reach_of_cost(differences.values(), means),
        by_corpus=dict(sorted(by_corpus.items())),
    )


def _reach_of_cost(differences: Collection[float], means: tuple[float, float]) -> float | None:
    """A cost has no bound. If most tasks tie, their spread says little, so the mean serves."""
    if 2 * sum(map(bool, differences)) >= len(differences):
        return None
    return max(*means, *map(abs, differences))


def _check_costs(metric: Metric, arm: _Side) -> None:
    results = arm.results.tasks
    if censored := [task for task, it in results.items() if metric.name in it.censored]:
        raise _UnfairError(f"{arm.name} has only a lower bound for {some(censored)}.")
    if failed := [task for task, it in results.items() if it.failed]:
        raise _UnfairError(
            f"a {metric.spent_by} of {arm.name} failed, which saves {metric.unit}, "
            f"in {some(failed)}."
        )


def _by_round(metric: Metric, baseline: _Side, arm: _Side, detectable: float) -> _Sample:
    if baseline.origin.source != arm.origin.source:
        raise _UnfairError(
            "it was timed in another run than the baseline, so a change in the machine would pass "
            f"for a change in the arm. Put both in one run of {fewest_pairs(1)} rounds or more, "
            "as `docker compose run --rm arms` does."
        )
    before, after = _log_medians(metric, baseline), _log_medians(metric, arm)
    if len(before) != len(after):
        raise _UnfairError("the two arms have different numbers of rounds.")
    ratios = [theirs - ours for ours, theirs in zip(before, after, strict=True)]
    return _Sample(ratios, [1] * len(ratios), math.log1p(detectable), len(ratios))


def _log_medians(metric: Metric, arm: _Side) -> list[float]:
    medians = arm.results.rounds[metric.name]
    # Leaving such rounds out would keep only an unreliable arm's good ones.
    if spoilt := [str(number) for number, it in enumerate(medians, start=1) if not it or it < 0]:
        raise _UnfairError(f"{arm.name} had a failed or unready request in round {some(spoilt)}.")
    return [math.log(median) for median in medians if median]


def _test(metric: Metric, workload: str, paired: list[_Pairs]) -> list[MetricComparison]:
    if not paired:
        return []
    from trufflebench.verdicts.sign_flip import SignFlipTest  # numpy is slow to import

    tests = [SignFlipTest(pairs.sample.sums, pairs.sample.sizes) for pairs in paired]
    corrections = holm([test.p_value for test in tests])
    trends = _trends_over_corpora([pairs.sample for pairs in paired])
    rows = []
    for pairs, test, (p_adjusted, divisor), trend in zip(
        paired, tests, corrections, trends, strict=True
    ):
        sample, interval, confidence = pairs.sample, test.interval(divisor), 1 - ALPHA / divisor
        if sample.reach:
            interval = widened(interval, sample.sums, sample.sizes, sample.reach, confidence)
        claim: Claim = "corpora_like_them" if trend * test.mean > 0 else "these_corpora"
        verdict: Verdict = "cannot_tell"
        if p_adjusted < ALPHA:
            verdict = "better" if (test.mean > 0) == (metric.kind == "score") else "worse"
        undecided = verdict == "cannot_tell"
        rows.append(
            MetricComparison(
                baseline=pairs.baseline.name,
                arm=pairs.arm.name,
                metric=metric.name,
                definition=metric,
                workload=workload,
                label=pairs.label,
                n=sum(sample.sizes),
                clusters=len(sample.sizes),
                means=sample.means,
                difference=test.mean,
                interval=interval,
                confidence=confidence,
                p_value=test.p_value,
                p_adjusted=p_adjusted,
                exact=test.exact,
                verdict=verdict,
                holds_for=None if undecided else claim,
                by_corpus={
                    name: CorpusDifference(n=len(it), difference=fmean(it))
                    for name, it in sample.by_corpus.items()
                },
                could_be_worse=sample.losable >= fewest_pairs(divisor),
                n_for_any_verdict=fewest_pairs(divisor),
                detectable_difference=sample.detectable if undecided else None,
                n_needed=_needed(metric, sample, len(paired)) if undecided else None,
            )
        )
    return rows


def _trends_over_corpora(samples: list[_Sample]) -> list[float]:
    """The same test with one difference for each corpus: their mean if it is significant, or 0."""
    from trufflebench.verdicts.sign_flip import SignFlipTest

    tests = [SignFlipTest([fmean(it) for it in one.by_corpus.values()] or [0]) for one in samples]
    corrections = holm([test.p_value for test in tests])
    return [it.mean if p < ALPHA else 0 for it, (p, _) in zip(tests, corrections, strict=True)]


def _needed(metric: Metric, sample: _Sample, tests: int) -> int | None:
    """In tasks, if further ones come in clusters like these."""
    size, per_cluster = sample.detectable, fmean(sample.sizes)
    mean = math.fsum(sample.sums) / sum(sample.sizes)
    clusters = zip(sample.sums, sample.sizes, strict=True)
    squares = [((total - mean * tasks) / per_cluster) ** 2 for total, tasks in clusters]
    spread = math.fsum(squares) / (len(squares) - 1) if squares[1:] else None
    if metric.kind == "score":
        # Arms that agree on every task show no variance. A real difference of this size, made
        # of tasks that are won outright, would have at least this much.
        least = size * (metric.full_marks - size)
        needed = pairs_needed(size, max(spread or 0, least), metric.full_marks, tests)
    else:
        needed = None if spread is None or size <= 0 else pairs_needed(size, spread, 0, tests)
    return needed and round(needed * per_cluster)


def with_quality(rows: Sequence[MetricComparison], headline: str) -> list[MetricComparison]:
    """Finding less costs less, so each cost carries the score to be read beside it."""
    scores = [row for row in rows if row.definition.kind == "score"]
    scores.sort(key=lambda row: (row.metric != headline, row.metric != DEFAULT_HEADLINE))

    def beside(cost: MetricComparison) -> MetricComparison:
        own = [row for row in scores if row.arm == cost.arm]
        # The leading score can hold while another falls, and would then vouch for the saving.
        fallen = [row for row in own if row.verdict == "worse"]
        fallen.sort(key=lambda row: (row is not own[0], not row.definition.is_guarded))
        quality = own[:1] + [row for row in fallen[:1] if row is not own[0]]
        return cost.model_copy(update={"quality": quality})

    return [row if row.definition.kind == "score" else beside(row) for row in rows]


def holm(p_values: Sequence[float]) -> list[tuple[float, int]]:
    """For each test, its adjusted p, and what ALPHA was divided by at the step that decided it."""
    decided: dict[int, tuple[float, int]] = {}
    adjusted, divisor = 0.0, len(p_values)
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        left = len(p_values) - rank
        if adjusted < ALPHA:  # the first test to stand decides all that follow it
            divisor = left
        adjusted = min(1.0, max(adjusted, p_values[index] * left))
        decided[index] = adjusted, divisor
    return [decided[index] for index in range(len(p_values))]


def fewest_pairs(tests: int) -> int:
    """When all of n pairs agree, p is 2 / 2**n, and it can be no smaller."""
    return math.floor(math.log2(2 * tests / ALPHA)) + 1


def pairs_needed(difference: float, variance: float, step: float, tests: int) -> int | None:
    """The pairs at which the test finds `difference` with POWER, at Holm's strictest step.

    This is an approximation. `step` is what one pair can add to a sum of discrete scores,
    for a continuity correction.
    """
    from scipy.special import stdtrit  # slow to import

    def suffice(pairs: int) -> bool:
        # Flipping signs spreads the sum by the difference too, as in McNemar's test.
        threshold = stdtrit(pairs - 1, 1 - ALPHA / tests / 2) * math.sqrt(variance + difference**2)
        margin = stdtrit(pairs - 1, POWER) * math.sqrt(variance)
        return bool(pairs * difference - step >= (threshold + margin) * math.sqrt(pairs))

    pairs = bisect_left(range(_MOST_PAIRS), True, lo=fewest_pairs(tests), key=suffice)
    return pairs if pairs < _MOST_PAIRS else None
