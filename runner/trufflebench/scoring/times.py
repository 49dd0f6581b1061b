"""Percentiles of times."""

import math
from collections.abc import Sequence

from trufflebench.record.events import Record


class Latency(Record):
    requests: int  # those that the percentiles cover
    p50_seconds: float | None
    p95_seconds: float | None
    maximum_seconds: float | None
    errors: int
    nonready_responses: int


def percentiles(seconds: Sequence[float]) -> tuple[float, float]:
    """Upstream's p50 and p95: elements of the sorted times, with no interpolation."""
    ordered, count = sorted(seconds), len(seconds)
    return ordered[count // 2], ordered[math.ceil(count * 95 / 100) - 1]
