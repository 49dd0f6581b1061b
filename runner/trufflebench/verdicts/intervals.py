"""Intervals that allow for the tasks that a sample is too small to have met.

The test's own interval assumes that an arm shifts every task alike. When most tasks tie and a few
are lost outright, it shrinks to a point, though the next task may be one of those few.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from trufflebench.verdicts.metrics import ALPHA

Interval = tuple[float | None, float | None]  # an unbounded end is None

# The made-up clusters that are won outright, and as many again are lost. With 2, a sample of ties
# allows about as high a rate of losses as the exact binomial bound does.
_PADDING = 2


def widened(
    tested: Interval, sums: Sequence[float], sizes: Sequence[int], reach: float, confidence: float
) -> Interval:
    """`sums` and `sizes` are by cluster, and `reach` is how far one task can differ."""
    low, high = tested
    if low is None or high is None:
        return tested
    size = fmean(sizes)
    padded = [
        *zip(sums, sizes, strict=True),
        *[(reach * size, size), (-reach * size, size)] * _PADDING,
    ]
    tasks = math.fsum(count for _, count in padded)
    mean = math.fsum(sums) / tasks
    error = math.hypot(*(total - mean * count for total, count in padded)) / tasks
    margin = NormalDist().inv_cdf((1 + confidence) / 2) * error
    lowest, highest = min(low, max(mean - margin, -reach)), max(high, min(mean + margin, reach))
    # The test alone decides on zero, so that the interval never contradicts the verdict.
    return low if lowest <= 0 < low else lowest, high if high < 0 <= highest else highest


def interval_of_mean(
    clusters: Sequence[Sequence[float]], highest: float | None
) -> tuple[float, float] | None:
    """95%, for values from 0 to `highest`. A cost has no such bound, and gets Student's interval.

    A score is padded with clusters at both ends, as in Agresti and Coull's interval, since a
    sample of full marks does not show that no task can be missed.
    """
    from scipy.special import stdtrit  # slow to import

    if len(clusters) < 2:
        return None
    seen = [(math.fsum(it), float(len(it))) for it in clusters]
    size, own_mean = fmean(map(len, clusters)), fmean(it for own in clusters for it in own)
    padded = seen + ([(0, size), (highest * size, size)] * _PADDING if highest else [])
    tasks, count = math.fsum(it for _, it in padded), len(padded)
    mean = math.fsum(it for it, _ in padded) / tasks
    error = math.hypot(*(total - mean * held for total, held in padded)) / tasks
    margin = float(stdtrit(count - 1, 1 - ALPHA / 2)) * error * math.sqrt(count / (count - 1))
    low, high = min(mean - margin, own_mean), max(mean + margin, own_mean)
    return max(0, low), min(high, highest or high)
