"""Latency's part of `summary.json`. docs/workloads.md says what each figure counts."""

from typing import Any, Literal

from pydantic import model_validator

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
    root_limit_refusals: int | None = None  # among the responses that were not ready
    declined_responses: int | None = None  # among the ready ones

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        """Release 0.1.0 stored no `ready`. Its times serve if no request was unready."""
        if not isinstance(stored, dict) or "ready" in stored:
            return stored
        unknown = dict.fromkeys(ReadyTimes.model_fields) | {"requests": 0, "seconds": []}
        return stored | {"ready": unknown if stored.get("nonready_responses") else stored}


class LatencySummary(Gated):
    first_seen: LatencySeries
    serial: LatencySeries
    concurrent: LatencySeries
    clients: int
    waves: int
    start_spread_seconds: list[float]  # for each wave, from its first client's start to its last's
    # Null for a round with a failed or unready request, since that one may have been quick.
    serial_median_seconds_by_round: list[float | None]
    first_seen_median_seconds_by_round: list[float | None] = []  # release 0.1.0 stored none
