"""Widening the test's interval for the differences that a sample is too small to have met.

The test's own interval assumes that an arm shifts every task alike. When most tasks tie and a few
are lost outright, it shrinks to a point, though the next task may be one of those few.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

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
