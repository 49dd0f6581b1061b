"""What calls cost in tokens and in time, and the limits that they passed."""

import math
from collections.abc import Sequence
from typing import Any, Self

from trufflebench.record.events import Call, Record
from trufflebench.support.tokens import TOKENIZER, Tokenizer
from trufflebench.tasks.task import Limits


class Usage(Record):
    tool_calls: int
    stdout_bytes: int
    stderr_bytes: int
    latency_seconds: float
    tokenizer: str | None
    emitted_tokens: int | None
    emitted_tokens_lower_bound: int  # over the calls that have an exact count
    token_cost_censored: bool


def usage_of(call: Call, tokenizer: Tokenizer | None) -> Usage:
    """A call that we cut short has no exact count: nobody knows what more it would have said."""
    counts: list[int | None] = [None]
    if tokenizer and call.ending == "exited":
        counts = [tokenizer.count(call.stdout), tokenizer.count(call.stderr)]
    known = sum(filter(None, counts))
    censored = None in counts
    return Usage(
        tool_calls=1,
        stdout_bytes=len(call.stdout),
        stderr_bytes=len(call.stderr),
        latency_seconds=call.seconds,
        tokenizer=TOKENIZER if tokenizer else None,
        emitted_tokens=None if censored else known,
        emitted_tokens_lower_bound=known,
        token_cost_censored=censored,
    )


def total(usages: Sequence[Usage]) -> Usage:
    known = sum(usage.emitted_tokens_lower_bound for usage in usages)
    censored = any(usage.token_cost_censored for usage in usages)
    return Usage(
        tool_calls=sum(usage.tool_calls for usage in usages),
        stdout_bytes=sum(usage.stdout_bytes for usage in usages),
        stderr_bytes=sum(usage.stderr_bytes for usage in usages),
        latency_seconds=math.fsum(usage.latency_seconds for usage in usages),
        tokenizer=usages[0].tokenizer if usages else None,
        emitted_tokens=None if censored else known,
        emitted_tokens_lower_bound=known,
        token_cost_censored=censored,
    )


def limits_exceeded(calls: Sequence[Usage], limits: Limits) -> list[str]:
    """Known tokens are a lower bound, so one unknown count switches no check off."""
    spent = total(calls)
    reached = {
        "maximum_tool_calls": spent.tool_calls,
        "maximum_emitted_tokens": spent.emitted_tokens_lower_bound,
        "task_timeout_seconds": spent.latency_seconds,
        "maximum_output_tokens_per_call": max(
            (call.emitted_tokens_lower_bound for call in calls), default=0
        ),
    }
    return [name for name, value in reached.items() if value > getattr(limits, name)]


class Times(Record):
    requests: int  # those that the percentiles cover
    p50_seconds: float | None
    p95_seconds: float | None
    maximum_seconds: float | None

    @classmethod
    def of(cls, seconds: Sequence[float], /, **other_fields: Any) -> Self:
        p50, p95 = percentiles(seconds) if seconds else (None, None)
        return cls(
            requests=len(seconds),
            p50_seconds=p50,
            p95_seconds=p95,
            maximum_seconds=max(seconds, default=None),
            **other_fields,
        )


class Latency(Times):
    errors: int
    nonready_responses: int


def percentiles(seconds: Sequence[float]) -> tuple[float, float]:
    """Upstream's p50 and p95: elements of the sorted times, with no interpolation."""
    ordered, count = sorted(seconds), len(seconds)
    return ordered[count // 2], ordered[math.ceil(count * 95 / 100) - 1]
