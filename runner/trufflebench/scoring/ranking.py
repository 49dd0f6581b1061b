"""Ranking metrics over one page, in the order emitted.

A repeated file, or a hit that names no corpus file (None), takes up its rank and adds nothing.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import Literal

from trufflebench.scoring.evidence import span_of_hit
from trufflebench.scoring.replies import Hit, Location, location_of
from trufflebench.tasks.task import Label

RANKS_GRADED = 10
ACCURACY_CUTOFFS = (1, 3, 5, 10)

MatchedBy = Literal["file", "lines"]


def ranking_scores(ranking: Sequence[Hashable], relevant: Set[Hashable]) -> dict[str, float]:
    """By the names that a task's row gives them."""
    reciprocal = reciprocal_rank(ranking[:RANKS_GRADED], relevant)
    return {
        "file_recall_at_5": recall_at(5, ranking, relevant),
        "file_recall_at_10": recall_at(10, ranking, relevant),
        "reciprocal_rank": reciprocal,
        "top_1": float(reciprocal == 1),
        **{f"acc_at_{k}": float(relevant <= set(ranking[:k])) for k in ACCURACY_CUTOFFS},
    }


def recall_at(cutoff: int, ranking: Sequence[Hashable], relevant: Set[Hashable]) -> float:
    return len(relevant & set(ranking[:cutoff])) / len(relevant)


def reciprocal_rank(ranking: Sequence[Hashable], relevant: Set[Hashable]) -> float:
    return next((1 / rank for rank, hit in enumerate(ranking, start=1) if hit in relevant), 0.0)


def ndcg_at_10(
    hits: Sequence[Hit], labels: Iterable[Label], sources: Mapping[Location, bytes]
) -> float:
    """Each label takes the rank of its first match. A rank gains once, its highest grade.

    `sources` needs the labelled files in which a hit gives lines.
    """
    page = hits[:RANKS_GRADED]
    spans = [
        span_of_hit(hit, sources[hit.location])
        if hit.location and hit.location in sources
        else None
        for hit in page
    ]
    gains, grades = [0] * len(page), []
    for label in labels:
        grades.append(label.grade)
        location = location_of(label)
        for rank, (hit, span) in enumerate(zip(page, spans, strict=True)):
            if hit.location == location and (
                not (label.span and hit.has_lines) or (span and label.overlaps(span))
            ):
                gains[rank] = max(gains[rank], label.grade)
                break
    return _discounted(gains) / _discounted(sorted(grades, reverse=True)[:RANKS_GRADED])


def _discounted(gains: Iterable[int]) -> float:
    return math.fsum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, start=1))


def spans_matched_by(hits: Sequence[Hit], labels: Iterable[Label]) -> list[MatchedBy]:
    """What nDCG held the labelled spans against. A hit without lines matches more easily."""
    files = {location_of(label) for label in labels if label.span}
    own = (hit for hit in hits[:RANKS_GRADED] if hit.location in files)
    return sorted({"lines" if hit.has_lines else "file" for hit in own})
