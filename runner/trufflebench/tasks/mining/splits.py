"""Assigning tasks to the development and held-out splits, oldest first."""

import hashlib
from collections.abc import Hashable, Sequence

from trufflebench.tasks.mining.queries import telling_words
from trufflebench.tasks.mining.reasons import DroppedError, Reason
from trufflebench.tasks.source import DEVELOPMENT
from trufflebench.tasks.spans import Place

HELD_OUT = "held-out"
NEARBY_LINES = 5


class SplitAssigner:
    """A task's split depends on earlier tasks alone, so it stays as history grows.

    Tasks are alike if their queries are one word apart, or their labels are near each other.
    Those stay in one split, or tuning on one would be tuning on the other.
    """

    def __init__(self, seed: int, held_out_share: float) -> None:
        self.seed, self.held_out_share = seed, held_out_share
        self._taken: set[Hashable] = set()
        self._splits: dict[Hashable, str] = {}

    def assign(self, commit: str, query: str, places: Sequence[Place]) -> str:
        words = telling_words(query)
        lines = {(it.file.path, line) for it in places for line in _line_numbers(it)}
        shortened = {words, *(words - {word} for word in words)}
        reach = range(-NEARBY_LINES, NEARBY_LINES + 1)
        nearby = {(path, line + offset) for path, line in lines for offset in reach}
        traits: list[Hashable] = [*shortened, *nearby]
        alike = {self._splits[trait] for trait in traits if trait in self._splits}
        if len(alike) > 1 or not self._taken.isdisjoint((words, *lines)):
            raise DroppedError(Reason.NEAR_DUPLICATE)
        split = alike.pop() if alike else self._draw(commit)
        self._taken.update((words, *lines))
        self._splits.update(dict.fromkeys((*shortened, *lines), split))
        return split

    def _draw(self, commit: str) -> str:
        digest = hashlib.sha256(f"{self.seed}:{commit}".encode()).digest()
        is_held_out = int.from_bytes(digest[:6]) / 2**48 < self.held_out_share
        return HELD_OUT if is_held_out else DEVELOPMENT


def _line_numbers(place: Place) -> range:
    first, last = place.file.lines_of(place.extent)
    return range(first, last + 1)
