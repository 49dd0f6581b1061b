"""Grading the retrieval workload: one row for each task, and their means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from trufflebench.record.events import Call
from trufflebench.record.summary import Latency, RetrievalSummary, Span, TaskRow, TaskStatus, Usage
from trufflebench.scoring.evidence import Evidence, location_of
from trufflebench.scoring.ranking import recall_at, reciprocal_rank
from trufflebench.scoring.usage import limits_exceeded, total, usage_of
from trufflebench.subjects.trufflepig.replies import Page, Shown, describe_failure, read_reply
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.manifest import Limits, Task
from trufflebench.workloads.declines import decline_troubles
from trufflebench.workloads.retrieval.search_times import ran_out_of_time
from trufflebench.workloads.troubles import trouble_warnings

_RANKS_GRADED = 10


@dataclass(frozen=True)
class TaskGrader:
    limits: Limits
    labelled: Mapping[str, bytes]  # by SHA-256
    tokenizer: Tokenizer | None

    def grade(
        self, task: Task, calls: Sequence[Call], roots: Mapping[str, str], attempts: int
    ) -> TaskRow:
        """`calls` is the task's search, then its shows."""
        search = calls[0]
        _, page = read_reply(search, Page)
        hits = page.hits if page else []
        found = [hit.locate(roots) if hit else None for hit in hits]
        ranking = found[:_RANKS_GRADED]
        relevant = {location_of(task, label) for label in task.labels}
        usages = [usage_of(call, self.tokenizer) for call in calls]
        exceeded = limits_exceeded(usages, self.limits)

        evidence = Evidence(task, roots, self.labelled)
        for hit in filter(None, hits):
            evidence.add_hit(hit)
        failures = [] if page else [search]
        steps, evidenced_within_limits = [], 0
        for number, show in enumerate(calls[1:], start=2):
            _, shown = read_reply(show, Shown)
            if shown is None:
                failures.append(show)
                continue
            if spans := evidence.add_show(shown):
                spent = total(usages[:number]).emitted_tokens
                steps.append(evidence.step(shown, spans, number, spent))
                if not exceeded or not limits_exceeded(usages[:number], self.limits):
                    evidenced_within_limits = steps[-1].source_evidenced
        missed = [label for label in task.labels if not evidence.is_covered(label)]

        return TaskRow(
            task_id=task.id,
            corpus=task.corpus,
            status=_status(exceeded, page, failures),
            reason=describe_failure(failures[0]) if failures else ", ".join(exceeded) or None,
            attempts=attempts,
            file_recall_at_5=recall_at(5, ranking, relevant),
            file_recall_at_10=recall_at(10, ranking, relevant),
            reciprocal_rank=reciprocal_rank(ranking, relevant),
            top_1=float(reciprocal_rank(ranking, relevant) == 1),
            hits_emitted=len(hits),
            ranking=[location and location.spelt for location in ranking],
            page_complete=not page.truncated if page else None,
            has_next_page=page.next is not None if page else None,
            metadata_discovered=sum(location_of(task, label) in found for label in task.labels),
            source_evidenced=len(task.labels) - len(missed),
            source_evidenced_within_limits=evidenced_within_limits,
            label_overlap_count=evidence.overlapped(),
            label_overlap_recall=evidence.overlapped() / len(task.labels),
            relevant_total=len(task.labels),
            missed_evidence=[Span(path=it.path, start=it.start, end=it.end) for it in missed],
            evidence=steps,
            absent_fields=sorted(evidence.absent_fields),
            limits_exceeded=exceeded,
            over_budget_responses=sum(map(self._is_over_budget, calls, usages)),
            search_seconds=search.seconds,
            search_timed_out=ran_out_of_time(search),
            usage=total(usages),
        )

    def _is_over_budget(self, call: Call, usage: Usage) -> bool:
        """The budget covers stdout alone."""
        if self.tokenizer is None or usage.emitted_tokens_lower_bound <= call.budget:
            return False
        return (self.tokenizer.count(call.stdout) or 0) > call.budget


def ungraded_row(task: Task, status: TaskStatus, reason: str | None) -> TaskRow:
    return TaskRow(
        task_id=task.id,
        corpus=task.corpus,
        status=status,
        reason=reason,
        relevant_total=len(task.labels),
    )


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
        graded_tasks=len(graded),
        snapshot_invalid=void,
        mean_file_recall_at_5=fmean(column("file_recall_at_5")),
        mean_file_recall_at_10=fmean(column("file_recall_at_10")),
        mrr=fmean(column("reciprocal_rank")),
        top_1=fmean(column("top_1")),
        mean_hits_emitted=fmean(column("hits_emitted")),
        misses=sum(row.file_recall_at_10 == 0 for row in graded),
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


def retrieval_warnings(summary: RetrievalSummary) -> list[str]:
    graded = [row for row in summary.tasks if row.usage]
    troubles = {
        "had their search fail, and score 0": [r for r in graded if r.status == "unavailable"],
        "had a show fail": [r for r in graded if r.status == "error"],
        "passed a limit of the manifest": [r for r in graded if r.status == "incomplete"],
        "got a reply over its token budget": [r for r in graded if r.over_budget_responses],
        "were shown source with no member or repository": [r for r in graded if r.absent_fields],
        **decline_troubles(graded),
    }
    warnings = trouble_warnings(len(graded), troubles)
    if latency := summary.search_latency:
        if latency.errors > (summary.unavailable or 0):
            warnings.append(f"searches that failed, over all rounds: {latency.errors}")
        if latency.nonready_responses:
            warnings.append(
                f"searches that were not ready, and were tried again: {latency.nonready_responses}"
            )
    return warnings


def _status(exceeded: list[str], page: Page | None, failures: list[Call]) -> TaskStatus:
    if exceeded:
        return "incomplete"
    if page is None:
        return "unavailable"
    return "error" if failures else "ok"
