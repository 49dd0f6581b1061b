"""A model's tokens, from the `usage` of one reply: in OpenAI's chat format, or in our own."""

from typing import Any

from pydantic import AliasChoices, AliasPath, Field

from trufflebench.support.fields import Maybe, OpenTable
from trufflebench.workloads.trials.events import ModelUsage

_INPUT, _OUTPUT = "prompt_tokens_details", "completion_tokens_details"


def _part(details: str, name: str, *synonyms: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*synonyms, AliasPath(details, name), name))


class _Usage(OpenTable):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: Maybe[int] = None
    cached_tokens: Maybe[int] = _part(_INPUT, "cached_tokens", "prompt_cache_hit_tokens")
    cache_write_tokens: Maybe[int] = _part(
        _INPUT, "cache_write_tokens", "cache_creation_input_tokens"
    )
    reasoning_tokens: Maybe[int] = _part(_OUTPUT, "reasoning_tokens")


def reported_usage(reported: Any) -> ModelUsage | None:
    """None if it is missing or cannot be true, as when a server fills it with zeros."""
    try:
        usage = _Usage.model_validate(reported)
        parts = (usage.cached_tokens or 0) + (usage.cache_write_tokens or 0)
        if not usage.prompt_tokens or parts > usage.prompt_tokens:
            return None
        # Some servers leave reasoning out of the completion, though it is in the total and billed.
        output = max(usage.completion_tokens, (usage.total_tokens or 0) - usage.prompt_tokens)
        counts = usage.model_dump(exclude={"total_tokens"})
        return ModelUsage(**counts | {"completion_tokens": output})
    except ValueError:
        return None
