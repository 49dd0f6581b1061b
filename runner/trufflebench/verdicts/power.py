"""How many pairs a verdict needs."""

import math
from bisect import bisect_left

from trufflebench.verdicts.sign_flip import ALPHA

POWER = 0.8
_MOST_PAIRS = 10**9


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
