"""The demo, which needs no trufflepig."""

from pathlib import Path
from typing import Any

from trufflebench.record.run import Provider
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.locations import bundled_file
from trufflebench.telemetry.cards import gpu_host, select_card


def demo_config() -> Path:
    return bundled_file("configs/demo.toml")


def semantic_arms() -> dict[str, dict[str, Any]]:
    """Named for their provider, which each must then prove, as any arm does."""
    provider: Provider = "cuda"
    try:
        select_card(gpu_host(), None)
    except InputError as error:
        provider = "cpu"
        progress.log.info("The semantic arms run on the CPU. %s", error)
    semantic = {"build": "bm25", "semantic": True, "provider": provider}
    return {f"bm25_{provider}": semantic, f"bm25_{provider}_rerank": semantic | {"rerank": True}}
