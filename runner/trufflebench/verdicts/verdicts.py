"""One metric's verdicts: pairing each arm with the baseline, testing, and correcting."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

from trufflebench.verdicts.arms import ArmResults, labels_among
from trufflebench.verdicts.comparison import MetricComparison, Verdict, Withheld
from trufflebench.verdicts.likeness import some
from trufflebench.verdicts.metrics import ANSWER_SCORE, METRICS, Metric
from trufflebench.verdicts.power import fewest_pairs, pairs_needed
from trufflebench.verdicts.sign_flip import ALPHA, SignFlipTest, holm


class _UnfairError(Exception):
    """Why two arms cannot be paired on a metric."""


@dataclass(frozen=True)
class _Pairs:
    baseline: ArmResults
    arm: ArmResults
    differences: list[float]
    detectable: float  # in the unit of the differences


def judge(
    metric: Metric, baseline: ArmResults, arms: Sequence[ArmResults], detectable: float
) -> tuple[list[MetricComparison], list[Withheld]]:
    """All of `arms` are ok, and hold the same tasks as the baseline."""
    rows, withheld = judge_pairs(metric, [(baseline, arm) for arm in arms], detectable)
    return list(rows.values()), list(withheld.values())


def judge_pairs(
    metric: Metric, contests: Sequence[tuple[ArmResults, ArmResults]], detectable: float
) -> tuple[dict[int, MetricComparison], dict[int, Withheld]]:
    """As `judge`, for arms that each have their own baseline. Results go by position."""
    paired, withheld = {}, {}
    for number, (baseline, arm) in enumerate(contests):
        lacking = [it for it in (baseline, arm) if not _has(it, metric)]
        if len(lacking) == 2:
            continue
        try:
            if lacking:
                raise _UnfairError(_lack(lacking[0], metric))
            pair = _by_round if metric.kind == "timing" else _by_task
            paired[number] = pair(metric, baseline, arm, detectable)
        except _UnfairError as error:
            withheld[number] = Withheld(
                baseline=baseline.name, arm=arm.name, metric=metric.name, reason=str(error)
            )
    return dict(zip(paired, _test(metric, list(paired.values())), strict=True)), withheld


def _lack(arm: ArmResults, metric: Metric) -> str:
    if metric is ANSWER_SCORE and arm.trials and arm.trials.unscored:
        return f"the answers of {arm.name} are not all scored."
    return f"{arm.name} has no such figures."


def _has(arm: ArmResults, metric: Metric) -> bool:
    return bool(arm.round_medians if metric.kind == "timing" else values_of(arm, metric))


def values_of(arm: ArmResults, metric: Metric) -> dict[str, float]:
    """By task. Empty unless every task has one, since a mean of some could flatter the arm."""
    results = arm.tasks.get(metric.family, {})
    results = {task: it for task, it in results.items() if metric.name not in it.undefined}
    if any(metric.name not in result.values for result in results.values()):
        return {}
    return {task: result.values[metric.name] for task, result in results.items()}


def means_of(arm: ArmResults) -> dict[str, float]:
    return {
        name: fmean(values.values())
        for name, metric in METRICS.items()
        if (values := values_of(arm, metric))
    }


def _by_task(metric: Metric, baseline: ArmResults, arm: ArmResults, detectable: float) -> _Pairs:
    before, after = values_of(baseline, metric), values_of(arm, metric)
    if before.keys() != after.keys():
        raise _UnfairError("the two arms have it for different tasks.")
    if metric.kind == "cost":
        _check_costs(metric, baseline)
        _check_costs(metric, arm)
    whole = fmean(before.values()) if metric.kind == "cost" else metric.full_marks
    return _Pairs(
        baseline, arm, [after[task] - before[task] for task in before], detectable * whole
    )


def _check_costs(metric: Metric, arm: ArmResults) -> None:
    results = arm.tasks[metric.family]
    if censored := [task for task, it in results.items() if metric.name in it.censored]:
        raise _UnfairError(f"{arm.name} has only a lower bound for {some(censored)}.")
    if failed := [task for task, it in results.items() if it.failed]:
        what = "trial" if metric.family == "agents" else "call"
        raise _UnfairError(f"a {what} of {arm.name} failed, which saves tokens, in {some(failed)}.")


def _by_round(_: Metric, baseline: ArmResults, arm: ArmResults, detectable: float) -> _Pairs:
    if baseline.origin.source != arm.origin.source:
        raise _UnfairError(
            "it was timed in another run than the baseline, so a change in the machine would pass "
            f"for a change in the arm. Put both in one run of {fewest_pairs(1)} rounds or more."
        )
    before, after = _log_medians(baseline), _log_medians(arm)
    if len(before) != len(after):
        raise _UnfairError("the two arms have different numbers of rounds.")
    ratios = [theirs - ours for ours, theirs in zip(before, after, strict=True)]
    return _Pairs(baseline, arm, ratios, math.log1p(detectable))


def _log_medians(arm: ArmResults) -> list[float]:
    medians = arm.round_medians or []
    # Leaving such rounds out would keep only an unreliable arm's good ones.
    if spoilt := [str(number) for number, it in enumerate(medians, start=1) if not it or it < 0]:
        raise _UnfairError(f"{arm.name} had a failed or unready request in round {some(spoilt)}.")
    return [math.log(median) for median in medians if median]


def _test(metric: Metric, paired: list[_Pairs]) -> list[MetricComparison]:
    tests = [SignFlipTest(pairs.differences) for pairs in paired]
    corrections = holm([test.p_value for test in tests])
    rows = []
    for pairs, test, (p_adjusted, divisor) in zip(paired, tests, corrections, strict=True):
        interval = test.interval(divisor)
        verdict: Verdict = "cannot_tell"
        if p_adjusted < ALPHA:
            verdict = "better" if (test.mean > 0) == (metric.kind == "score") else "worse"
        undecided = verdict == "cannot_tell"
        rows.append(
            MetricComparison(
                baseline=pairs.baseline.name,
                arm=pairs.arm.name,
                metric=metric.name,
                family=metric.family,
                label=labels_among([pairs.baseline, pairs.arm]).get(metric.name),
                n=len(pairs.differences),
                difference=test.mean,
                interval=interval,
                confidence=1 - ALPHA / divisor,
                p_value=test.p_value,
                p_adjusted=p_adjusted,
                exact=test.exact,
                verdict=verdict,
                n_for_any_verdict=fewest_pairs(divisor),
                detectable_difference=pairs.detectable if undecided else None,
                n_needed=_needed(metric, pairs, len(paired)) if undecided else None,
            )
        )
    return rows


def _needed(metric: Metric, pairs: _Pairs, tests: int) -> int | None:
    size, differences = pairs.detectable, pairs.differences
    spread = variance(differences) if len(differences) > 1 else None
    if metric.kind == "score":
        # Arms that agree so far show no spread, but tasks won outright would bring this much.
        least = size * (metric.full_marks - size)
        return pairs_needed(size, max(spread or 0, least), metric.full_marks, tests)
    return None if spread is None or size <= 0 else pairs_needed(size, spread, 0, tests)
