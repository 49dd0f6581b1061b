"""Latency's part of `summary.json`. docs/latency.md says what each figure counts."""

from typing import Literal

from trufflebench.record.summary import Gated
from trufflebench.scoring.usage import Latency, Times

Series = Literal["first_seen", "serial", "concurrent"]


class ReadyTimes(Times):
    """The requests that were ready, and those that timed out, so that a hang cannot look fast."""

    seconds: list[float]  # in the order made


class LatencySeries(Latency):
    """Requests of one kind, over all rounds. The percentiles include those that failed."""

    over_budget_responses: int | None  # null without a tokenizer
    p95_limit_seconds: float | None  # null, like `passed`, for a series outside the gates
    passed: bool | None
    seconds: list[float]  # in the order made
    ready: ReadyTimes
    root_limit_refusals: int  # among the responses that were not ready
    declined_responses: int  # among the ready ones


class LatencySummary(Gated):
    first_seen: LatencySeries
    serial: LatencySeries
    concurrent: LatencySeries
    clients: int
    waves: int
    start_spread_seconds: list[float]  # for each wave, from its first client's start to its last's
    # Null for a round with a failed or unready request, since that one may have been quick.
    serial_median_seconds_by_round: list[float | None]
