"""A model's tokens, from the `usage` of one reply in OpenAI's chat format."""

from typing import Any

from trufflebench.support.fields import Maybe, OpenTable
from trufflebench.workloads.trials.events import ModelUsage


class _Details(OpenTable):
    cached_tokens: Maybe[int] = None
    reasoning_tokens: Maybe[int] = None


class _Usage(OpenTable):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: Maybe[int] = None
    prompt_tokens_details: Maybe[_Details] = None
    completion_tokens_details: Maybe[_Details] = None


def reported_usage(reported: Any) -> ModelUsage | None:
    """None if it is missing or cannot be true, as when a server fills it with zeros."""
    try:
        usage = _Usage.model_validate(reported)
        cached = (usage.prompt_tokens_details or _Details()).cached_tokens
        # Some servers leave reasoning out of the completion, though it is in the total and billed.
        output = max(usage.completion_tokens, (usage.total_tokens or 0) - usage.prompt_tokens)
        if not usage.prompt_tokens or (cached or 0) > usage.prompt_tokens:
            return None
        return ModelUsage(
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=output,
            cached_tokens=cached,
            reasoning_tokens=(usage.completion_tokens_details or _Details()).reasoning_tokens,
        )
    except ValueError:
        return None
