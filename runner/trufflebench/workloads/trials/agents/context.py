"""Noticing a server that cuts a conversation in silence."""

from trufflebench.workloads.trials.agents.interface import Ending
from trufflebench.workloads.trials.events import ModelUsage

_SMALLEST_CONTEXT_TOKENS = 512  # no real context is smaller, so a lower count may repeat


class GrowingContext:
    """Follows requests that each hold all of the one before, so that their input must grow."""

    def __init__(self) -> None:
        self._read = 0

    def cut_at(self, usage: ModelUsage | None) -> Ending | None:
        """Takes each reply's usage in turn."""
        if usage is None:
            return None
        before, self._read = self._read, usage.prompt_tokens
        if self._read > before or self._read == before < _SMALLEST_CONTEXT_TOKENS:
            return None
        return Ending(
            "context_cut",
            f"the endpoint cut the conversation, reading {self._read:,} tokens after {before:,}. "
            "Raise the server's context length",
        )
