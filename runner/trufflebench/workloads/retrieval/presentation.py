"""Retrieval's metrics, rows and chart."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any

from trufflebench.record.summary import Summary
from trufflebench.report.html.charts import time_chart
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.presentation import (
    MILLISECONDS,
    NO_FIGURE,
    TIME,
    Cost,
    Export,
    GradedRun,
    Row,
    Section,
    fixed,
    share,
)
from trufflebench.scoring.evidence import TOKEN_BUDGETS, recall_within
from trufflebench.scoring.misses import MISS_WORDS, UNKNOWN
from trufflebench.scoring.query_blind import QueryBlind, query_blind
from trufflebench.scoring.ranking import ACCURACY_CUTOFFS
from trufflebench.support.errors import Problems
from trufflebench.tasks.task import GROUPINGS
from trufflebench.verdicts.arms import ArmResults
from trufflebench.verdicts.comparison import Comparison
from trufflebench.verdicts.metrics import COVERAGE, Metric, TaskResult, WorkloadResults
from trufflebench.workloads.retrieval.summary import QUERY_BLIND, RetrievalSummary, TaskRow
from trufflebench.workloads.retrieval.trec import trec_files
from trufflebench.workloads.search_presentation import (
    DECLINED,
    SearchPresentation,
    misses_of,
)

TOKENS = Metric("emitted_tokens", "Tokens per task", "cost")
NDCG = Metric("ndcg_at_10", "nDCG@10", needs_full_page=True)
_ACCURACIES = [
    Metric(
        f"acc_at_{k}",
        f"Acc@{k}",
        by_default="shown" if k == 5 else "hidden",
        needs_full_page=k == 10,
    )
    for k in ACCURACY_CUTOFFS
]
_WITHIN_BUDGETS = [
    Metric(
        recall_within(budget),
        f"Recall within {budget:,} tokens",
        by_default="shown" if budget == 2000 else "hidden",
    )
    for budget in TOKEN_BUDGETS
]
_FROM_READING = [COVERAGE, *(it.name for it in _WITHIN_BUDGETS), TOKENS.name]
_WAYS = {"file": "names files without lines", "lines": "gives the lines of its hits"}
_NO_COVERAGE = (
    "its summary does not keep the spans that were shown. `trufflebench grade` adds them."
)
GAVE_UP: Row[RetrievalSummary] = Row(
    "Searches that gave up",
    lambda it: share(times.gave_up, times.requests) if (times := it.search_latency) else NO_FIGURE,
    is_headline=True,
    is_rare=True,
)


def _miss_row(kind: str, words: str) -> Row[RetrievalSummary]:
    def text(part: RetrievalSummary) -> str:
        counts = part.miss_kinds
        if counts is None:  # in a summary of release 0.1.0
            if kind != UNKNOWN or part.relevant_total is None:
                return NO_FIGURE
            counts = {kind: sum(len(row.missed_evidence) for row in part.tasks)}
        return share(counts.get(kind, 0), part.relevant_total)

    return Row(f"Labels missed: {words}", text, is_headline=True, is_rare=True)


class RetrievalPresentation(SearchPresentation[RetrievalSummary]):
    metrics = (
        Metric("file_recall_at_5", "File Recall@5"),
        Metric("file_recall_at_10", "File Recall@10", counts_labels=True, needs_full_page=True),
        NDCG,
        Metric("reciprocal_rank", "MRR"),
        Metric("top_1", "Top-1"),
        *_ACCURACIES,
        # Guarded, since a list of likely files can win on recall and show nothing that was asked.
        Metric(COVERAGE, "Label coverage", is_guarded=True),
        *_WITHIN_BUDGETS,
        TOKENS,
    )
    columns = (*SearchPresentation.columns, *GROUPINGS, "is_page_short")
    rows = (
        Row("Hits on the page", lambda it: fixed(it.mean_hits_emitted, 1)),
        Row("Missed tasks", lambda it: share(it.misses, it.graded_tasks)),
        DECLINED,
        GAVE_UP,
        Row("Labels seen in part", lambda it: share(it.label_overlap_count, it.relevant_total)),
        *map(_miss_row, MISS_WORDS, MISS_WORDS.values()),
        _miss_row(UNKNOWN, "kind unknown"),
        Cost(
            "search_p50_seconds",
            "Search p50",
            MILLISECONDS,
            lambda it: it.search_latency.p50_seconds if it.search_latency else None,
            group=TIME,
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

    def completed(self, run: GradedRun) -> Summary:
        summary = super().completed(run)
        parts = [part for arm in summary.arms.values() if (part := self.part(arm))]
        if getattr(summary, QUERY_BLIND, None) or not (parts and run.manifest):
            return summary
        valid = {row.task_id for row in parts[0].tasks} - summary.void_tasks.keys()
        return summary.model_copy(update={QUERY_BLIND: query_blind(run.manifest.tasks, valid)})

    def read(self, run: GradedRun) -> Mapping[str, WorkloadResults]:
        blind: QueryBlind | None = getattr(run.summary, QUERY_BLIND, None)

        def with_blind(arm: str, results: WorkloadResults) -> WorkloadResults:
            names = {it.name for it in self.scores} - set(_FROM_READING)
            part = self.part(run.summary.arms[arm])
            if not (part and _is_ndcg_by_file(part)):  # as that ranking's always is
                names.remove(NDCG.name)
            rows = blind.tasks if blind else []
            scores = {it.task_id: it.model_dump(include=names, exclude_none=True) for it in rows}
            return replace(results, query_blind=scores)

        return {arm: with_blind(arm, it) for arm, it in super().read(run).items()}

    def results(self, part: RetrievalSummary) -> WorkloadResults:
        older = "the summary of {arm} is from an older release. `trufflebench grade` adds it."
        lacking = dict.fromkeys((it.name for it in (NDCG, *_ACCURACIES)), older)
        return replace(super().results(part), footing=_footing(part), lacking=lacking)

    def csv_rows(
        self, part: RetrievalSummary, results: WorkloadResults
    ) -> Iterator[Mapping[str, Any]]:
        for row, cells in zip(part.tasks, super().csv_rows(part, results), strict=True):
            yield {**cells, "is_page_short": row.is_page_short if row.usage else None}

    def amend(
        self, comparison: Comparison, arms: Sequence[ArmResults], detectable: float
    ) -> Comparison:
        unknown = [
            f"{arm.name}: label coverage is unknown: {_NO_COVERAGE}"
            for arm in arms
            if (part := self.valid_part(arm.shown.summary))
            if part.graded_tasks and part.read_hits and part.mean_label_coverage is None
        ]
        comparison = super().amend(comparison, arms, detectable)
        return comparison.model_copy(update={"notes": [*comparison.notes, *unknown]})

    def task_result(self, row: TaskRow) -> TaskResult:
        values, usage = dict(super().task_result(row).values), row.usage
        if usage and usage.tokenizer:
            values[TOKENS.name] = usage.emitted_tokens_lower_bound
        return TaskResult(
            values,
            censored=frozenset([TOKENS.name] if usage and usage.token_cost_censored else []),
            failed=row.status in ("unavailable", "error") or row.search_timed_out,
            ranking=row.ranking,
            hit_lines=row.hit_lines,
            misses=misses_of(row.misses, row.ranking),
            is_page_short=row.is_page_short,
        )

    def has_failed_calls(self, part: RetrievalSummary, figure: str) -> bool:
        times = part.search_latency
        return bool(times and (times.errors or times.gave_up))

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


def _footing(part: RetrievalSummary) -> dict[str, frozenset[str]]:
    """A hit without lines matches any span of its file, and cannot say what to read of it."""
    counts = [row.hits_with_lines for row in part.tasks if any(row.ranking)]
    if not part.read_hits:
        reading = {"had none of its hits read"}
    elif None in counts:  # in a summary of release 0.1.0, which always read them
        reading = {_WAYS["lines"]}
    else:
        reading = {_WAYS["lines" if any(counts) else "file"]} if counts else set()
    matching = (_WAYS[way] for row in part.tasks for way in row.spans_matched_by)
    return {NDCG.name: frozenset(matching), **dict.fromkeys(_FROM_READING, frozenset(reading))}


def _is_ndcg_by_file(part: RetrievalSummary) -> bool:
    """Whether naming the right file is enough for this arm to gain nDCG."""
    if ways := {way for row in part.tasks for way in row.spans_matched_by}:
        return "lines" not in ways
    # No hit was in a file with a labelled span, so every such span is among the misses.
    if all(it.start is None for row in part.tasks for it in row.missed_evidence):
        return True
    has_hits = any(any(row.ranking) for row in part.tasks)
    return has_hits and not any(row.hits_with_lines for row in part.tasks)


def _search_times(part: RetrievalSummary) -> list[float]:
    timed = (row for row in part.tasks if row.status != "unavailable" or row.search_timed_out)
    return [row.search_seconds for row in timed if row.search_seconds and not part.times_unknown]
