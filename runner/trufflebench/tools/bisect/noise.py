"""Judging a figure that varies from run to run, by pairs of runs that were made in turns."""

import math
from collections.abc import Sequence
from statistics import median

from trufflebench.tools.bisect.record import Verdict
from trufflebench.verdicts.metrics import ALPHA

PAIRS_TO_TEST = 8  # with 6, the fewest that can be significant, every pair would have to agree
PAIRS_TO_PLACE = 3  # the median of three outvotes one disturbed run


def differences(first: Sequence[float], second: Sequence[float], *, is_time: bool) -> list[float]:
    """For times they are log ratios, since a slow host multiplies both."""
    pairs = zip(first, second, strict=True)
    return [math.log(new / old) if is_time else new - old for old, new in pairs]


def significant_change(changes: Sequence[float]) -> float:
    """Their mean if the paired test of `compare` finds one, or else 0."""
    from trufflebench.verdicts.sign_flip import SignFlipTest  # numpy is slow to import

    test = SignFlipTest(changes)
    return test.mean if test.p_value < ALPHA else 0


def place(changes: Sequence[float], between_ends: float) -> Verdict:
    """Bad means more than halfway from the good end to the bad one."""
    return "bad" if median(changes) / between_ends > 0.5 else "good"
