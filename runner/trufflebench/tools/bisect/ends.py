"""What the two ends' values make of any other value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from trufflebench.tools.bisect.record import Verdict


@dataclass(frozen=True)
class Ends:
    good: Sequence[float]
    bad: Sequence[float]

    @property
    def overlap(self) -> bool:
        highest_low = max(min(self.good), min(self.bad))
        return not _exceeds(highest_low, min(max(self.good), max(self.bad)))

    def verdict(self, value: float) -> Verdict:
        """Bad means nearer to the bad end, which a value exactly halfway is not."""
        is_bad = _exceeds(abs(value - fmean(self.good)), abs(value - fmean(self.bad)))
        return "bad" if is_bad else "good"

    def share(self, before: float, after: float) -> float:
        """How much of the way from the good end to the bad one a change goes."""
        return (after - before) / (fmean(self.bad) - fmean(self.good))


def _exceeds(first: float, second: float) -> bool:
    """By more than rounding, which differs between equal means of different tasks."""
    return first > second and not math.isclose(first, second)
