"""Grading the retrieval workload: the means of its tasks' rows, and its warnings."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeVar

from trufflebench.record.events import AttemptEnd, Record, Stamp
from trufflebench.record.summary import ArmStatus, UngradedStatus
from trufflebench.scoring.misses import MISS_WORDS, UNKNOWN
from trufflebench.scoring.replies import (
    Exchange,
    Location,
)
from trufflebench.scoring.scores import means_of
from trufflebench.scoring.usage import Latency, total
from trufflebench.tasks.task import GROUPINGS, Task
from trufflebench.workloads.attempt_grading import AttemptGrader, trouble_warnings
from trufflebench.workloads.retrieval.search_times import SearchTimes
from trufflebench.workloads.retrieval.summary import (
    GroupMeans,
    MissedSpan,
    RetrievalSummary,
    TaskRow,
)
from trufflebench.workloads.retrieval.task_grading import TaskGrader, ungraded_row
from trufflebench.workloads.workload import GradingInputs

_Part = TypeVar("_Part", bound=Record)
_FROM_READING = re.compile("label_coverage|label_overlap|source_evidenced|recall_within")


class RetrievalGrader(AttemptGrader[TaskRow]):
    def __init__(self, inputs: GradingInputs) -> None:
        super().__init__(inputs)
        self._search_times = SearchTimes()
        self._grader = TaskGrader(
            *(inputs.manifest.limits, inputs.labelled, inputs.tokenizer, inputs.indexed),
            hit_limit=inputs.arm.search.limit,
        )

    def summarize(self, status: ArmStatus) -> tuple[RetrievalSummary, list[str]]:
        rows, times = self._all_rows(status), self._search_times.summarize()
        summary = summarize_retrieval(rows, times)
        config = self._inputs.run.config.get("retrieval", {})
        if not config.get("read_hits", True):
            summary = of_ranking_alone(summary)
        if self._inputs.arm.build.definition:  # the runner's own reading takes no time
            summary = summary.model_copy(update={"mean_latency_seconds": None})
        return summary, retrieval_warnings(summary, self._inputs.adapter.decline_rules)

    def _note_attempt(self, stamp: Stamp, end: AttemptEnd, exchanges: list[Exchange]) -> None:
        if end.paused:
            self._search_times.add_paused(exchanges[0])
        elif end.unready:
            self._search_times.add_unready(exchanges[0])
        else:
            self._search_times.add(exchanges[0])

    def _grade(self, task: Task, exchanges: list[Exchange], attempts: int) -> TaskRow:
        return self._grader.grade(task, exchanges, attempts)

    def _ungraded(self, task: Task, status: UngradedStatus, reason: str) -> TaskRow:
        return ungraded_row(task, status, reason)


def of_ranking_alone(summary: RetrievalSummary) -> RetrievalSummary:
    """With no hit read, what would have been shown is unknown, and not 0."""

    def blanked(part: _Part) -> _Part:
        names = (name for name in type(part).model_fields if _FROM_READING.search(name))
        return part.model_copy(update=dict.fromkeys(names))

    groups = {
        f"by_{it}": {name: blanked(means) for name, means in getattr(summary, f"by_{it}").items()}
        for it in GROUPINGS
    }
    rows = [
        blanked(row).model_copy(update={"missed_evidence": _unread(row)}) for row in summary.tasks
    ]
    kinds = summary.miss_kinds and _miss_kinds(rows)
    changes = {**groups, "tasks": rows, "miss_kinds": kinds, "read_hits": False}
    return blanked(summary).model_copy(update=changes)


def _unread(row: TaskRow) -> list[MissedSpan]:
    return [
        it.model_copy(update={"kind": "not_read"})
        if Location(row.corpus, it.path.encode()).spelt in row.ranking
        else it
        for it in row.missed_evidence
    ]


def _miss_kinds(rows: Sequence[TaskRow]) -> dict[str, int]:
    kinds = Counter(it.kind or UNKNOWN for row in rows for it in row.missed_evidence)
    return {**dict.fromkeys(MISS_WORDS, 0), **kinds}


def summarize_retrieval(rows: list[TaskRow], latency: Latency) -> RetrievalSummary:
    """Every graded task counts alike, whether or not its search worked."""
    void = sum(row.status == "invalid_snapshot" for row in rows)
    graded = [row for row in rows if row.usage]
    if not graded:
        return RetrievalSummary(snapshot_invalid=void, tasks=rows)

    def column(name: str) -> list[int]:
        return [getattr(row, name) for row in graded]

    usage = total([row.usage for row in graded if row.usage])
    return RetrievalSummary(
        **dict(_means(graded)),
        **{f"by_{grouping}": _means_by(grouping, graded) for grouping in GROUPINGS},
        snapshot_invalid=void,
        misses=sum(row.file_recall_at_10 == 0 for row in graded),
        miss_kinds=_miss_kinds(graded),
        unavailable=sum(row.status == "unavailable" for row in graded),
        errors=sum(row.status in ("error", "incomplete") for row in graded),
        truncated_searches=sum(row.page_complete is False for row in graded),
        declined_tasks=sum(bool(row.declined_by) for row in graded),
        metadata_discovered=sum(column("metadata_discovered")),
        source_evidenced=sum(column("source_evidenced")),
        label_overlap_count=sum(column("label_overlap_count")),
        relevant_total=sum(column("relevant_total")),
        mean_latency_seconds=usage.latency_seconds / usage.tool_calls,
        search_latency=latency,
        usage=usage,
        tasks=rows,
    )


def _means(graded: Sequence[TaskRow]) -> GroupMeans:
    return GroupMeans(**means_of(graded), short_pages=sum(row.is_page_short for row in graded))


def _means_by(grouping: str, graded: Sequence[TaskRow]) -> dict[str, GroupMeans]:
    groups = defaultdict(list)
    for row in graded:
        if name := getattr(row, grouping):
            groups[name].append(row)
    return {name: _means(groups[name]) for name in sorted(groups)}


def retrieval_warnings(summary: RetrievalSummary, decline_rules: Mapping[str, str]) -> list[str]:
    graded = [row for row in summary.tasks if row.usage]
    troubles = {
        "had their search fail, and score 0": [r for r in graded if r.status == "unavailable"],
        "got no hit but a message on stderr, so their search may have failed": [
            r for r in graded if r.status == "ok" and r.reason and not r.hits_emitted
        ],
        "label a file that it does not index": [
            r for r in graded if "not_indexed" in r.misses.values()
        ],
        "had a show fail": [r for r in graded if r.status == "error"],
        "passed a limit of the manifest": [r for r in graded if r.status == "incomplete"],
        "got a reply over its token budget": [r for r in graded if r.over_budget_responses],
        "were shown source with no member or repository": [r for r in graded if r.absent_fields],
    }
    warnings = trouble_warnings(graded, troubles, decline_rules)
    if graded and not any(row.hits_emitted for row in graded):
        warnings.append("no search gave a hit. Check how it is called with `doctor --rehearse`")
    if latency := summary.search_latency:
        if latency.errors > (summary.unavailable or 0):
            warnings.append(f"searches that failed, over all rounds: {latency.errors}")
        if latency.nonready_responses:
            warnings.append(
                f"searches that were not ready, and were tried again: {latency.nonready_responses}"
            )
    return warnings
