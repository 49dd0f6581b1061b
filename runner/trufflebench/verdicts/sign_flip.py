"""The two-sided sign-flip test of a mean difference, and the interval that inverts it.

Flipping a subset's signs lowers the mean just if that subset's own mean is above zero. So the
distribution of subset means answers the test for every shift at once (Hartigan, 1969).

`scipy.stats.permutation_test` answers for one shift a call, at 2 s for 1,000 tasks, and an interval
takes dozens of calls. This takes 0.1 s for both, and the tests hold its answers to scipy's.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from trufflebench.verdicts.metrics import ALPHA

MOST_ENUMERATED = 2**20
RESAMPLES = 20_000
_SEED = 0
_BLOCK = 250  # resamples held in memory at once
# Differences such as 1/3 - 1/2 + 1/6 miss zero by rounding, and must still count as ties.
_DECIMALS, _TIE = 12, 1e-11

_Floats = NDArray[np.float64]


class SignFlipTest:
    """A difference may be the sum over a cluster of `tasks`, which are then flipped together."""

    def __init__(self, differences: Sequence[float], tasks: Sequence[int] | None = None) -> None:
        tasks = tasks or [1] * len(differences)
        rounded: _Floats = np.array(differences, dtype=np.float64).round(_DECIMALS)
        kinds = sorted(Counter(zip(rounded.tolist(), tasks, strict=True)).items())
        self.exact = math.prod(count + 1 for _, count in kinds) <= MOST_ENUMERATED
        sums, sizes, weights = _enumerate(kinds) if self.exact else _draw(rounded, tasks)

        tie = _TIE * max(1.0, float(np.abs(rounded).max()))
        mean = math.fsum(differences) / sum(tasks)
        self.mean = 0.0 if abs(mean) < tie else mean

        flipped = sizes > 0
        means = sums[flipped] / sizes[flipped]
        means[np.abs(means) < tie] = 0.0
        order = np.argsort(means)
        means, shares = means[order], weights[flipped][order]
        unflipped = float(weights[~flipped].sum())  # the data as seen, which is in either tail
        self._below = _Tail(means, shares, unflipped)
        self._above = _Tail(-means[::-1], shares[::-1], unflipped)
        self.p_value = min(1.0, self._below.p_value, self._above.p_value)

    def interval(self, divisor: int = 1) -> tuple[float | None, float | None]:
        """The shifts that are not rejected at ALPHA / divisor. An unbounded end is None."""
        low, high = self._below.first_kept(divisor), self._above.first_kept(divisor)
        return low, None if high is None else 0.0 - high


class _Tail:
    """Twice the share of subsets whose mean is at or below each shift."""

    def __init__(self, ascending: _Floats, shares: _Floats, unflipped: float) -> None:
        self._shifts = np.concatenate(([-np.inf], ascending))
        self._p_values = 2 * np.cumsum(np.concatenate(([unflipped], shares)))
        self.p_value = float(self._p_values[np.searchsorted(self._shifts, 0.0, "right") - 1])

    def first_kept(self, divisor: int) -> float | None:
        shift = float(self._shifts[np.argmax(self._p_values * divisor >= ALPHA)])
        return shift if math.isfinite(shift) else None


def _enumerate(kinds: list[tuple[tuple[float, int], int]]) -> tuple[_Floats, _Floats, _Floats]:
    """Every subset's sum, size and share. Equal differences go by their number alone."""
    sums, sizes, weights = np.zeros(1), np.zeros(1), np.ones(1)
    for (value, tasks), count in kinds:
        taken = np.arange(count + 1, dtype=np.float64)
        sums = np.add.outer(sums, taken * value).ravel()
        sizes = np.add.outer(sizes, taken * tasks).ravel()
        weights = np.multiply.outer(weights, _coin_flips(count)).ravel()
    return sums, sizes, weights


def _coin_flips(count: int) -> list[float]:
    """The binomial distribution, from integers, so that a small one has no rounding error."""
    ways = accumulate(range(count), lambda last, k: last * (count - k) // (k + 1), initial=1)
    outcomes = 1 << count
    return [way / outcomes for way in ways]


def _draw(differences: _Floats, tasks: Sequence[int]) -> tuple[_Floats, _Floats, _Floats]:
    """Seeded subsets, and the empty one, which keeps the test valid and p above zero."""
    # Neither the order of the tasks nor the choice of baseline may move the result.
    sign = math.copysign(1, math.fsum(differences))
    order = np.lexsort((np.array(tasks), sign * differences))
    differences, held = differences[order], np.array(tasks, dtype=np.float64)[order]
    generator, count = np.random.default_rng(_SEED), len(differences)
    sums, sizes = [np.zeros(1)], [np.zeros(1)]
    for _ in range(RESAMPLES // _BLOCK):
        packed = generator.integers(0, 256, (_BLOCK, -(-count // 8)), dtype=np.uint8)
        chosen = np.unpackbits(packed, axis=1, count=count)
        sums.append(np.einsum("ij,j->i", chosen, differences))
        sizes.append(np.einsum("ij,j->i", chosen, held))
    return np.concatenate(sums), np.concatenate(sizes), np.full(RESAMPLES + 1, 1 / (RESAMPLES + 1))
