"""What a trial cost, from what its events report of themselves."""

from bisect import bisect_left
from typing import Any

from trufflebench.scoring.usage import Usage, limits_exceeded, total
from trufflebench.subjects.trufflepig.trace import ReportedUsage
from trufflebench.tasks.task import Limits

_SUMMED = ("stdout_bytes", "stderr_bytes", "elapsed_seconds")


class TrialUsage:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._calls: list[Usage] = []
        self._input_tokens: list[int | None] = []
        self.absent_fields: set[str] = set()

    def add(self, reported: ReportedUsage) -> None:
        self._calls.append(
            Usage(
                tool_calls=max(1, reported.tool_calls or 0),  # no event is free
                stdout_bytes=reported.stdout_bytes or 0,
                stderr_bytes=reported.stderr_bytes or 0,
                latency_seconds=reported.elapsed_seconds or 0.0,
                tokenizer=reported.tokenizer,
                emitted_tokens=reported.tokens,
                emitted_tokens_lower_bound=reported.tokens or 0,
                token_cost_censored=reported.tokens is None or bool(reported.token_cost_censored),
            )
        )
        self._input_tokens.append(reported.input_tokens)
        self.absent_fields.update(
            f"usage.{field}" for field in _SUMMED if getattr(reported, field) is None
        )
        if reported.tokens is None:
            self.absent_fields.add("usage.emitted_tokens")

    def exceeded(self) -> list[str]:
        return limits_exceeded(self._calls, self._limits)

    def events_within_limits(self) -> int:
        """How many of the first events stay within every limit."""
        counts = range(1, min(len(self._calls), self._limits.maximum_tool_calls) + 1)
        if not self.exceeded():
            return len(counts)
        return bisect_left(
            counts, True, key=lambda count: bool(limits_exceeded(self._calls[:count], self._limits))
        )

    def record(self) -> dict[str, Any]:
        spent = total(self._calls)
        names = {call.tokenizer for call in self._calls if call.emitted_tokens_lower_bound}
        # The counts of two tokenizers add up to nothing that either would give.
        known = "usage.emitted_tokens" not in self.absent_fields and len(names - {None}) <= 1
        inputs = [count for count in self._input_tokens if count is not None]
        return {
            "tool_calls": spent.tool_calls,
            "stdout_bytes": spent.stdout_bytes,
            "stderr_bytes": spent.stderr_bytes,
            "elapsed_seconds": spent.latency_seconds,
            "emitted_tokens": spent.emitted_tokens_lower_bound if known else None,
            "input_tokens": sum(inputs) if inputs and inputs == self._input_tokens else None,
            "tokenizer": names.pop() if known and len(names) == 1 else None,
            "token_cost_censored": spent.token_cost_censored or not known,
            "emitted_tokens_lower_bound": spent.emitted_tokens_lower_bound,
        }
