"""The rows and CSV columns shared by workloads that search for each task and read its hits."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from trufflebench.report.presentation import Presentation, Row, share
from trufflebench.scoring.search_summary import SearchSummary
from trufflebench.support.paths import encode_path
from trufflebench.verdicts.metrics import Miss, WorkloadResults

_Part = TypeVar("_Part", bound=SearchSummary)

DECLINED: Row[Any] = Row(
    "Tasks that a lane declined",
    lambda it: share(it.declined_tasks, it.graded_tasks),
    is_headline=True,
    is_rare=True,
)
EVIDENCED: Row[Any] = Row(
    "Labels evidenced", lambda it: share(it.source_evidenced, it.relevant_total)
)


class SearchPresentation(Presentation[_Part]):
    columns = (
        *("hits_emitted", "metadata_discovered", "source_evidenced", "relevant_total"),
        *("tool_calls", "emitted_tokens", "emitted_tokens_lower_bound", "token_cost_censored"),
        *("search_seconds", "ranking"),
    )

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


def misses_of(
    unshown: Iterable[tuple[str, str, int | None, int | None]], ranking: list[str | None]
) -> frozenset[Miss]:
    """Each label (member, path, start, end) that was not shown, and its file if not even ranked."""
    spans = [
        Miss(
            f"{member}/{encode_path(path.encode())}",
            "its source" if start is None else f"bytes {start}-{end}",
        )
        for member, path, start, end in unshown
    ]
    return frozenset([*spans, *(Miss(it.file) for it in spans if it.file not in ranking)])
