"""Two runs on one host never share a card unknowingly, or time latency at once."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from trufflebench.record.gpu import Card
from trufflebench.support.locks import host_lock


@contextmanager
def claim_cards(cards: Iterable[Card]) -> Iterator[None]:
    """Hold these cards for the block, waiting first for any run that holds one of them."""
    with ExitStack() as held:
        # Every run locks in the same order, so two cannot each wait for the other's card.
        for uuid in sorted({card.uuid for card in cards}):
            held.enter_context(host_lock(uuid, uuid))
        yield


def claim_latency() -> AbstractContextManager[None]:
    """Take it after any cards, so that two runs cannot each wait for the other."""
    return host_lock("latency", "the latency lock")
