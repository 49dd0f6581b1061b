"""Ranking metrics over one page, in the order emitted.

A repeated file, or a hit that names no corpus file (None), takes up its rank and adds nothing.
"""

from collections.abc import Hashable, Sequence, Set


def recall_at(cutoff: int, ranking: Sequence[Hashable], relevant: Set[Hashable]) -> float:
    return len(relevant & set(ranking[:cutoff])) / len(relevant)


def reciprocal_rank(ranking: Sequence[Hashable], relevant: Set[Hashable]) -> float:
    return next((1 / rank for rank, hit in enumerate(ranking, start=1) if hit in relevant), 0.0)
