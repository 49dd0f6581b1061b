"""The scores of one search, and their means, by the names that `summary.json` gives them."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from trufflebench.record.events import Record


class Scores(Record):
    file_recall_at_5: float | None = None
    file_recall_at_10: float | None = None
    reciprocal_rank: float | None = None
    top_1: float | None = None
    ndcg_at_10: float | None = None
    acc_at_1: float | None = None
    acc_at_3: float | None = None
    acc_at_5: float | None = None
    acc_at_10: float | None = None
    label_coverage: float | None = None
    recall_within_500_tokens: float | None = None
    recall_within_1000_tokens: float | None = None
    recall_within_2000_tokens: float | None = None
    recall_within_4000_tokens: float | None = None
    hits_emitted: int | None = None


class Means(Record):
    graded_tasks: int = 0
    mean_file_recall_at_5: float | None = None
    mean_file_recall_at_10: float | None = None
    mrr: float | None = None
    top_1: float | None = None
    mean_ndcg_at_10: float | None = None
    mean_acc_at_1: float | None = None
    mean_acc_at_3: float | None = None
    mean_acc_at_5: float | None = None
    mean_acc_at_10: float | None = None
    mean_label_coverage: float | None = None
    mean_recall_within_500_tokens: float | None = None
    mean_recall_within_1000_tokens: float | None = None
    mean_recall_within_2000_tokens: float | None = None
    mean_recall_within_4000_tokens: float | None = None
    mean_hits_emitted: float | None = None


_MEAN_NAMES = {"reciprocal_rank": "mrr", "top_1": "top_1"}


def means_of(rows: Sequence[Scores]) -> dict[str, Any]:
    """The fields of `Means`. A mean of only some tasks could flatter an arm, so it is None."""
    means: dict[str, Any] = {"graded_tasks": len(rows)}
    for name in Scores.model_fields:
        column = [getattr(row, name) for row in rows]
        means[_MEAN_NAMES.get(name, f"mean_{name}")] = None if None in column else fmean(column)
    return means
