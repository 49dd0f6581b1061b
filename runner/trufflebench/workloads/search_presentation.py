"""The rows and CSV columns shared by workloads that search for each task and read its hits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from trufflebench.record.summary import Summary
from trufflebench.report.presentation import GradedRun, Presentation, Row, share
from trufflebench.scoring.coverage import with_coverage
from trufflebench.scoring.search_summary import SearchSummary, Unshown
from trufflebench.support.paths import encode_path
from trufflebench.verdicts.arms import ArmResults
from trufflebench.verdicts.comparison import Comparison
from trufflebench.verdicts.metrics import Miss, WorkloadResults
from trufflebench.workloads.search_losses import with_losses_explained

_Part = TypeVar("_Part", bound=SearchSummary)

DECLINED: Row[Any] = Row(
    "Tasks that a lane declined",
    lambda it: share(it.declined_tasks, it.graded_tasks),
    is_headline=True,
    is_rare=True,
)


class SearchPresentation(Presentation[_Part]):
    columns: Sequence[str] = (
        *("hits_emitted", "metadata_discovered", "source_evidenced", "relevant_total"),
        *("tool_calls", "emitted_tokens", "emitted_tokens_lower_bound", "token_cost_censored"),
        *("search_seconds", "ranking"),
    )

    def completed(self, run: GradedRun) -> Summary:
        if run.manifest is None:
            return run.summary
        tasks = {task.id: task for task in run.manifest.tasks}
        arms = {
            name: arm.model_copy(update={self.workload: with_coverage(part, tasks)})
            for name, arm in run.summary.arms.items()
            if (part := self.valid_part(arm))
        }
        return run.summary.model_copy(update={"arms": run.summary.arms | arms})

    def amend(
        self, comparison: Comparison, arms: Sequence[ArmResults], detectable: float
    ) -> Comparison:
        return with_losses_explained(comparison, self.workload)

    def figures(self, part: _Part | None) -> dict[str, Any]:
        return {"declined_tasks": part and part.declined_tasks}

    def csv_rows(self, part: _Part, results: WorkloadResults) -> Iterator[Mapping[str, Any]]:
        for row in part.tasks:
            cells = dict(row) | dict(row.usage or {})
            cells["declined_by"] = " ".join(row.declined_by)
            cells["ranking"] = " ".join(hit or "?" for hit in row.ranking)
            if row.usage and not row.usage.tokenizer:
                cells["emitted_tokens_lower_bound"] = None
            yield cells


def misses_of(unshown: Iterable[Unshown], ranking: list[str | None]) -> frozenset[Miss]:
    """A miss for each label that was not shown, and another for its file if that was not ranked."""
    spans = [
        Miss(
            f"{member}/{encode_path(path.encode())}",
            "its source" if start is None else f"bytes {start}-{end}",
        )
        for member, path, start, end in unshown
    ]
    return frozenset([*spans, *(Miss(it.file) for it in spans if it.file not in ranking)])
