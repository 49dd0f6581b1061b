"""Retrieval's metrics, rows and exports."""

from collections.abc import Iterator, Sequence
from importlib.resources import files

from trufflebench.report.html.stored import StoredArm
from trufflebench.report.html.time_charts import time_chart
from trufflebench.report.presentation import Export, Section
from trufflebench.report.rows import MILLISECONDS, Cost, Row, fixed, share
from trufflebench.support.errors import Problems
from trufflebench.verdicts.comparison import Comparison
from trufflebench.verdicts.metrics import Metric, TaskResult
from trufflebench.workloads.retrieval.summary import RetrievalSummary, TaskRow
from trufflebench.workloads.retrieval.trec import trec_files
from trufflebench.workloads.search_presentation import (
    DECLINED,
    EVIDENCED,
    SearchPresentation,
    misses_of,
)

TOKENS = Metric("emitted_tokens", "Tokens per task", "cost")


class RetrievalPresentation(SearchPresentation[RetrievalSummary]):
    metrics = (
        Metric("file_recall_at_5", "File Recall@5"),
        Metric("file_recall_at_10", "File Recall@10", is_default=True, counts_labels=True),
        Metric("reciprocal_rank", "MRR"),
        Metric("top_1", "Top-1"),
        TOKENS,
    )
    rows = (
        Row("Hits on the page", lambda it: fixed(it.mean_hits_emitted, 1)),
        Row("Missed tasks", lambda it: share(it.misses, it.graded_tasks)),
        DECLINED,
        Row("Labels seen in part", lambda it: share(it.label_overlap_count, it.relevant_total)),
        EVIDENCED,
        Cost(
            "search_p50_seconds",
            "Search p50",
            MILLISECONDS,
            lambda it: it.search_latency.p50_seconds if it.search_latency else None,
            group="time",
            is_stand_in=True,
        ),
        Cost(
            "search_p95_seconds",
            "Search p95",
            MILLISECONDS,
            lambda it: it.search_latency.p95_seconds if it.search_latency else None,
        ),
    )
    exports = {"trec": Export(trec_files, folder="trec")}

    def task_result(self, row: TaskRow) -> TaskResult:
        values, usage = dict(super().task_result(row).values), row.usage
        if usage and usage.tokenizer:
            values[TOKENS.name] = usage.emitted_tokens_lower_bound
        unshown = ((row.corpus, it.path, it.start, it.end) for it in row.missed_evidence)
        return TaskResult(
            values,
            censored=frozenset([TOKENS.name] if usage and usage.token_cost_censored else []),
            failed=row.status in ("unavailable", "error"),
            ranking=row.ranking,
            misses=misses_of(unshown, row.ranking),
        )

    def has_failed_calls(self, part: RetrievalSummary, figure: str) -> bool:
        return bool(part.search_latency and part.search_latency.errors)

    def sections(
        self, comparison: Comparison, arms: Sequence[StoredArm], problems: Problems
    ) -> Iterator[Section]:
        """The latency workload's section replaces this one."""
        parts = [(arm, part) for arm in arms if (part := self.valid_part(arm.summary))]
        if searches := [(arm, times) for arm, part in parts if (times := _search_times(part))]:
            title = "Each task's search in round 1, if it worked or timed out"
            charts = [time_chart(title, searches, set())]
            yield Section(
                "latency", "Latency", files(__package__) / "section.html", {"charts": charts}
            )


def _search_times(part: RetrievalSummary) -> list[float]:
    timed = (row for row in part.tasks if row.status != "unavailable" or row.search_timed_out)
    return [row.search_seconds for row in timed if row.search_seconds]
