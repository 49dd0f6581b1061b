"""Label coverage for a summary that has the spans that were shown, but not that figure."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TypeVar

from trufflebench.scoring.evidence import share_shown
from trufflebench.scoring.replies import Location, location_of
from trufflebench.scoring.search_summary import SearchRow, SearchSummary, mean_coverage
from trufflebench.tasks.task import Span, Task

_Part = TypeVar("_Part", bound=SearchSummary)


def with_coverage(part: _Part, tasks: Mapping[str, Task]) -> _Part:
    """Release 0.1.0 wrote such summaries."""
    if part.mean_label_coverage is not None or not part.read_hits:
        return part
    rows = [_completed(row, tasks.get(row.task_id)) for row in part.tasks]
    mean = mean_coverage([row for row in rows if row.usage])
    return part.model_copy(update={"tasks": rows, "mean_label_coverage": mean})


def _completed(row: SearchRow, task: Task | None) -> SearchRow:
    if not (task and row.usage and "evidence" in row.model_fields_set):
        return row
    labelled = [(location_of(it), it.span) for it in task.labels if it.span]
    if len(labelled) < len(task.labels):  # the size of a whole file is not in the summary
        return row
    shown: dict[Location, list[Span]] = defaultdict(list)
    steps, coverage = [], 0.0
    for step in row.evidence:
        shown[Location(step.member, step.path.encode())] += step.spans
        coverage = share_shown(labelled, shown)
        steps.append(step.model_copy(update={"label_coverage": coverage}))
    return row.model_copy(update={"evidence": steps, "label_coverage": coverage})
