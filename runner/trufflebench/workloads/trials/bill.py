"""What a trial's model used and cost, and the metrics over that."""

from collections.abc import Sequence

from pydantic import NonNegativeFloat

from trufflebench.support.fields import Table
from trufflebench.verdicts.metrics import Metric
from trufflebench.workloads.trials.events import ModelUsage

_MILLION = 1_000_000


class Prices(Table):
    """In dollars for a million tokens."""

    input: NonNegativeFloat
    cached_input: NonNegativeFloat
    output: NonNegativeFloat
    cache_write: NonNegativeFloat | None = None  # if input that is put in the cache costs more

    def cost(self, usage: ModelUsage) -> float | None:
        """None if some input has its own price, and the endpoint did not say how much."""
        total = usage.prompt_tokens * self.input + usage.completion_tokens * self.output
        parts = (
            (self.cached_input, usage.cached_tokens),
            (self.cache_write, usage.cache_write_tokens),
        )
        for price, tokens in parts:
            if price is not None and price != self.input:
                if tokens is None:
                    return None
                total += tokens * (price - self.input)
        return total / _MILLION

    def __str__(self) -> str:
        return ", ".join(f"{name} {price:g}" for name, price in self if price is not None)


def _tokens(name: str, title: str) -> Metric:
    return Metric(name, title, "cost", spent_by="trial")


MODEL_COST = Metric(
    "model_cost", "Dollars per trial", "cost", unit="dollars", digits=4, spent_by="trial"
)
MODEL_TOKENS = _tokens("model_tokens", "Model tokens per trial")
INPUT_TOKENS = _tokens("input_tokens", "Input tokens")
# More cached tokens are no worse, so the verdict is on the rest of the input.
UNCACHED_TOKENS = _tokens("uncached_input_tokens", "Input tokens, not cached")
OUTPUT_TOKENS = _tokens("output_tokens", "Output tokens")
REASONING_TOKENS = _tokens("reasoning_tokens", "Output tokens, reasoning")
BILL_METRICS = (
    *(MODEL_COST, MODEL_TOKENS, INPUT_TOKENS),
    *(UNCACHED_TOKENS, OUTPUT_TOKENS, REASONING_TOKENS),
)


def bill_values(usage: ModelUsage | None, cost: float | None) -> dict[str, float]:
    """By metric, those that are known."""
    if usage is None:
        return {}
    cached = usage.cached_tokens
    values = {
        MODEL_COST: cost,
        MODEL_TOKENS: usage.total_tokens,
        INPUT_TOKENS: usage.prompt_tokens,
        UNCACHED_TOKENS: None if cached is None else usage.prompt_tokens - cached,
        OUTPUT_TOKENS: usage.completion_tokens,
        REASONING_TOKENS: usage.reasoning_tokens,
    }
    return {metric.name: value for metric, value in values.items() if value is not None}


def total_cost(costs: Sequence[float | None]) -> float | None:
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known and len(known) == len(costs) else None
