"""Grading the retrieval workload: one row for each task, and their means."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from trufflebench.record.events import AttemptEnd, Call, Record, Stamp
from trufflebench.record.summary import ArmStatus, UngradedStatus
from trufflebench.scoring.evidence import Evidence, recall_within_budgets
from trufflebench.scoring.misses import MISS_WORDS, UNKNOWN, kind_of_miss
from trufflebench.scoring.ranking import RANKS_GRADED, ndcg_at_10, ranking_scores, spans_matched_by
from trufflebench.scoring.replies import (
    Excerpt,
    Exchange,
    Failure,
    Location,
    Page,
    location_of,
)
from trufflebench.scoring.scores import means_of
from trufflebench.scoring.usage import Latency, Usage, limits_exceeded, total, usage_of
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.task import GROUPINGS, Label, Limits, Task
from trufflebench.workloads.attempt_grading import AttemptGrader, declined_by, trouble_warnings
from trufflebench.workloads.retrieval.summary import (
    GroupMeans,
    MissedSpan,
    RetrievalSummary,
    TaskRow,
    TaskStatus,
)
from trufflebench.workloads.workload import GradingInputs

_Part = TypeVar("_Part", bound=Record)
_FROM_READING = re.compile("label_coverage|label_overlap|source_evidenced|recall_within")


@dataclass(frozen=True)
class TaskGrader:
    limits: Limits
    labelled: Mapping[str, bytes]  # by SHA-256
    tokenizer: Tokenizer | None
    indexed: Mapping[str, Container[str]] = field(default_factory=dict)  # paths, by snapshot
    hit_limit: int | None = None

    def grade(self, task: Task, exchanges: Sequence[Exchange], attempts: int) -> TaskRow:
        """`exchanges` is the task's search, then its shows."""
        search, page = exchanges[0], exchanges[0].page
        hits = page.hits if page else []
        remark = page.remark if page else None
        found = [hit.location for hit in hits]
        ranking = found[:RANKS_GRADED]
        relevant = {location_of(label) for label in task.labels}
        calls = [it.call for it in exchanges]
        usages = [usage_of(call, self.tokenizer) for call in calls]
        exceeded = limits_exceeded(usages, self.limits)
        failures = [it.reply for it in exchanges if isinstance(it.reply, Failure)]
        # A long query has words that also name images. Refusing to show one is a right answer.
        faults = [it for it in failures if not it.has_no_text]

        evidence = Evidence(task, self.labelled)
        for hit in hits:
            evidence.add_hit(hit)
        steps, evidenced_within_limits = [], 0
        for number, show in enumerate(exchanges[1:], start=2):
            if isinstance(show.reply, Excerpt) and (spans := evidence.add_excerpt(show.reply)):
                spent = total(usages[:number]).emitted_tokens
                steps.append(evidence.step(show.reply, spans, number, spent))
                if not exceeded or not limits_exceeded(usages[:number], self.limits):
                    evidenced_within_limits = steps[-1].source_evidenced
        missed = evidence.missed()

        return TaskRow(
            **_about(task),
            status=_status(exceeded, page, faults),
            hits_without_text=len(failures) - len(faults),
            reason=(faults or failures)[0].cause if failures else ", ".join(exceeded) or remark,
            attempts=attempts,
            declined_by=declined_by(exchanges),
            **ranking_scores(ranking, relevant),
            ndcg_at_10=ndcg_at_10(hits, task.labels, evidence.sources),
            spans_matched_by=spans_matched_by(hits, task.labels),
            **(recall_within_budgets(steps, len(task.labels)) if self.tokenizer else {}),
            hits_emitted=len(hits),
            hits_with_lines=sum(hit.has_lines for hit in hits),
            ranking=[location and location.spelt for location in ranking],
            hit_lines=[hit.lines for hit in hits[:RANKS_GRADED]],
            page_complete=not page.is_truncated if page else None,
            has_next_page=page.next is not None if page else None,
            is_at_limit=len(hits) == self.hit_limit,
            metadata_discovered=sum(location_of(label) in found for label in task.labels),
            source_evidenced=len(task.labels) - len(missed),
            source_evidenced_within_limits=evidenced_within_limits,
            label_coverage=evidence.coverage(),
            label_overlap_count=evidence.overlapped(),
            label_overlap_recall=evidence.overlapped() / len(task.labels),
            missed_evidence=[self._missed(task, it, exchanges, evidence) for it in missed],
            evidence=steps,
            absent_fields=sorted(evidence.absent_fields),
            limits_exceeded=exceeded,
            over_budget_responses=sum(map(self._is_over_budget, calls, usages)),
            search_seconds=search.call.seconds,
            search_timed_out=search.gave_up,
            usage=total(usages),
        )

    def _missed(
        self, task: Task, label: Label, exchanges: Sequence[Exchange], evidence: Evidence
    ) -> MissedSpan:
        page, paths = exchanges[0].page, self.indexed.get(task.snapshot)
        hits = page.hits[:RANKS_GRADED] if page else None
        # A corpus that ran out of time ranked nothing, whatever page the others filled.
        if label.corpus in exchanges[0].readiness.timed_out_corpora and not any(
            hit.location == location_of(label) for hit in hits or ()
        ):
            hits = None
        is_indexed = None if paths is None else label.path in paths
        kind = kind_of_miss(label, hits, exchanges[1:], evidence, is_indexed)
        return MissedSpan(path=label.path, **label.bounds, kind=kind)

    def _is_over_budget(self, call: Call, usage: Usage) -> bool:
        """The budget covers stdout alone."""
        if not (self.tokenizer and call.budget) or usage.emitted_tokens_lower_bound <= call.budget:
            return False
        return (self.tokenizer.count(call.stdout) or 0) > call.budget


class SearchTimes:
    """Search times over all rounds, counted so that no failure makes an arm look faster."""

    def __init__(self) -> None:
        self._seconds: list[float] = []
        self._gave_up: list[bool] = []
        self._slowest_earlier_try = 0.0
        self._is_time_lost = False
        self._errors = self._unready = 0

    def add_unready(self, search: Exchange) -> None:
        self._unready += 1
        self._slowest_earlier_try = max(self._slowest_earlier_try, search.call.seconds)

    def add_paused(self, search: Exchange) -> None:
        """The search of a paused attempt. If the pause fell in it, its task has no true time."""
        if search.call.paused_ns:
            self._is_time_lost = True
        else:
            self._slowest_earlier_try = max(self._slowest_earlier_try, search.call.seconds)

    def add(self, search: Exchange) -> None:
        """A retry may find its vector cached, so a task takes the time of its slowest try."""
        self._errors += search.page is None
        # A crash is quick and is no answer. Leaving out a slow failure would flatter the arm.
        if search.readiness.ran_out_of_time or (search.page and not self._is_time_lost):
            self._seconds.append(max(self._slowest_earlier_try, search.call.seconds))
            self._gave_up.append(search.gave_up)
        self._slowest_earlier_try, self._is_time_lost = 0.0, False

    def summarize(self) -> Latency:
        counts = {"errors": self._errors, "nonready_responses": self._unready}
        return Latency.of(self._seconds, self._gave_up, **counts)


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


def ungraded_row(task: Task, status: TaskStatus, reason: str | None) -> TaskRow:
    return TaskRow(**_about(task), status=status, reason=reason)


def _about(task: Task) -> dict[str, Any]:
    return {
        "task_id": task.id,
        "corpus": task.corpus,
        "language": task.language or None,
        "category": task.category,
        "relevant_total": len(task.labels),
    }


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


def _status(exceeded: list[str], page: Page | None, failures: list[Failure]) -> TaskStatus:
    if exceeded:
        return "incomplete"
    if page is None:
        return "unavailable"
    return "error" if failures else "ok"
