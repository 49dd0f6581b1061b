"""The order of the arms in each round."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

_SEED = 0
_CANDIDATES = 64  # orders tried for each round


def balanced_orders(arms: Sequence[str]) -> Iterator[list[str]]:
    """Each arm follows each arm, itself included, about equally often. The first is as given.

    A pass can leave the host warmer or slower, and in a fixed rotation one arm always pays for it.
    The orders depend on nothing but the arms, so a resumed run meets the same ones.
    """
    generator = random.Random(_SEED)
    follows: Counter[tuple[str, str]] = Counter()
    places: Counter[tuple[int, str]] = Counter()

    def steps(order: list[str]) -> Iterator[tuple[str, str]]:
        return pairwise([*order, order[-1]])  # the next round starts with this one's last arm

    def wear(order: list[str]) -> tuple[int, int]:
        return sum(follows[it] for it in steps(order)), sum(places[it] for it in enumerate(order))

    order = list(arms)
    while True:
        yield order
        follows.update(steps(order))
        places.update(enumerate(order))
        *rest, last = order
        # Only `random()` is promised to give the same numbers in every version of Python.
        shuffles = (sorted(rest, key=lambda _: generator.random()) for _ in range(_CANDIDATES))
        order = min(([last, *it] for it in shuffles), key=wear)
