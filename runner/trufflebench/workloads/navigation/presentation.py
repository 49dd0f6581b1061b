"""Navigation's metrics and rows."""

from trufflebench.report.presentation import NO_FIGURE, Cost, Row, Unit, fixed, share
from trufflebench.verdicts.metrics import Metric, TaskResult
from trufflebench.workloads.navigation.summary import (
    NAVIGATION_LABEL,
    NavigationRow,
    NavigationSummary,
)
from trufflebench.workloads.search_presentation import (
    DECLINED,
    SearchPresentation,
    misses_of,
)


def _tokens(part: NavigationSummary) -> float | None:
    """None if a count is censored."""
    total = part.usage.emitted_tokens if part.usage else None
    return total / part.graded_tasks if total and part.graded_tasks else None


def _tokens_text(part: NavigationSummary) -> str:
    if not (part.usage and part.usage.tokenizer and part.graded_tasks):
        return NO_FIGURE
    mean = fixed(part.usage.emitted_tokens_lower_bound / part.graded_tasks)
    return f">= {mean}" if part.usage.token_cost_censored else mean


class NavigationPresentation(SearchPresentation[NavigationSummary]):
    label = NAVIGATION_LABEL
    metrics = (
        Metric("completed", "Completed"),
        Metric("evidence_recall", "Evidence recall", counts_labels=True),
    )
    rows = (
        Row("Completed tasks", lambda it: share(it.completed_tasks, it.graded_tasks)),
        DECLINED,
        Row("Labels discovered", lambda it: share(it.metadata_discovered, it.relevant_total)),
        Row("Label coverage", lambda it: fixed(it.mean_label_coverage, 3)),
        Row(
            "Calls per task",
            lambda it: fixed(it.usage.tool_calls / it.graded_tasks if it.usage else None, 1),
        ),
        Cost(
            "navigation_tokens",
            "Tokens per task",
            Unit("tokens"),
            _tokens,
            group="tokens",
            is_mean_of_tasks=True,
            describe=_tokens_text,
        ),
    )

    def has_failed_calls(self, part: NavigationSummary, figure: str) -> bool:
        return any(row.usage and (row.reason or row.search_timed_out) for row in part.tasks)

    def task_result(self, row: NavigationRow) -> TaskResult:
        misses = misses_of(row.misses, row.ranking)
        return TaskResult(super().task_result(row).values, ranking=row.ranking, misses=misses)
