"""Ranking metrics over one page, in the order emitted.

A repeated file, or a hit that names no corpus file (None), takes up its rank and adds nothing.
"""

from collections.abc import Hashable, Sequence, Set

RANKS_GRADED = 10


def ranking_scores(ranking: Sequence[Hashable], relevant: Set[Hashable]) -> dict[str, float]:
    """By the names that a task's row gives them."""
    reciprocal = reciprocal_rank(ranking[:RANKS_GRADED], relevant)
    return {
        "file_recall_at_5": recall_at(5, ranking, relevant),
        "file_recall_at_10": recall_at(10, ranking, relevant),
        "reciprocal_rank": reciprocal,
        "top_1": float(reciprocal == 1),
    }


def recall_at(cutoff: int, ranking: Sequence[Hashable], relevant: Set[Hashable]) -> float:
    return len(relevant & set(ranking[:cutoff])) / len(relevant)


def reciprocal_rank(ranking: Sequence[Hashable], relevant: Set[Hashable]) -> float:
    return next((1 / rank for rank, hit in enumerate(ranking, start=1) if hit in relevant), 0.0)
