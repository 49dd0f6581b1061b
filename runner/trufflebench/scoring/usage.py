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


class UntimedUsage(Usage):
    """A total over calls that ran on unlike hosts."""

    latency_seconds: None  # type: ignore[assignment]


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
    gave_up: int | None = None  # how many of those ran out of time, where that is told apart

    @classmethod
    def of(
        cls, seconds: Sequence[float], gave_up: Sequence[bool] | None = None, /, **other_fields: Any
    ) -> Self:
        """`gave_up` has a flag for each time. Such a request ranks as slower than every answer.

        Its time is only a lower bound, so a median that falls on one is unknown. The tail keeps
        that bound if no answer took longer, since a hang should show.
        """
        flags = [False] * len(seconds) if gave_up is None else gave_up
        answers = sorted(it for it, flag in zip(seconds, flags, strict=True) if not flag)
        bounds = sorted(it for it, flag in zip(seconds, flags, strict=True) if flag)
        p50 = p95 = maximum = None
        if answers:
            ranked = [*answers, *(it if it > answers[-1] else None for it in bounds)]
            middle, tail = _percentile_ranks(len(ranked))
            p50 = answers[middle] if middle < len(answers) else None
            p95, maximum = ranked[tail], ranked[-1]
        return cls(
            requests=len(seconds),
            p50_seconds=p50,
            p95_seconds=p95,
            maximum_seconds=maximum,
            gave_up=None if gave_up is None else len(bounds),
            **other_fields,
        )


class Latency(Times):
    errors: int
    nonready_responses: int


def percentiles(seconds: Sequence[float]) -> tuple[float, float]:
    """Upstream's p50 and p95: elements of the sorted times, with no interpolation."""
    ordered, (middle, tail) = sorted(seconds), _percentile_ranks(len(seconds))
    return ordered[middle], ordered[tail]


def _percentile_ranks(count: int) -> tuple[int, int]:
    return count // 2, math.ceil(count * 95 / 100) - 1
