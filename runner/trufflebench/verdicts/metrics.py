"""The metrics that get a verdict. A new one needs an entry here, and a reader in `arms`."""

from dataclasses import dataclass
from typing import Literal

from trufflebench.verdicts.comparison import Family
from trufflebench.workloads.navigation.summary import NAVIGATION_LABEL
from trufflebench.workloads.trials.answers.scores import FULL_MARKS

DEFAULT_DETECTABLE = 0.1
DEFAULT_GATE_METRIC = "file_recall_at_10"


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    family: Family
    # More of a score is better. Less of a cost is, and of a timing, which is paired by round.
    kind: Literal["score", "cost", "timing"] = "score"
    full_marks: float = 1

    @property
    def label(self) -> str | None:
        return NAVIGATION_LABEL if self.family == "navigation" else None


TOKENS = Metric("emitted_tokens", "Tokens per task", "retrieval", "cost")
ANSWER_SCORE = Metric("score", "Answer score", "agents", full_marks=FULL_MARKS)
LINE_RECALL = Metric("line_recall", "Labelled lines seen", "agents")
TOOL_TOKENS = Metric("emitted_tool_tokens", "Tool tokens per trial", "agents", "cost")
SERIAL_LATENCY = Metric("serial_median_seconds", "Serial latency", "latency", "timing")

METRICS = {
    metric.name: metric
    for metric in (
        Metric("file_recall_at_5", "File Recall@5", "retrieval"),
        Metric("file_recall_at_10", "File Recall@10", "retrieval"),
        Metric("reciprocal_rank", "MRR", "retrieval"),
        Metric("top_1", "Top-1", "retrieval"),
        TOKENS,
        Metric("completed", "Completed", "navigation"),
        Metric("evidence_recall", "Evidence recall", "navigation"),
        ANSWER_SCORE,
        LINE_RECALL,
        TOOL_TOKENS,
        SERIAL_LATENCY,
    )
}


def scores_of(family: Family) -> list[str]:
    return [it.name for it in METRICS.values() if it.family == family and it.kind == "score"]
