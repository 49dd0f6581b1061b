"""The row of one retrieval task, from its search and its shows."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trufflebench.record.events import Call
from trufflebench.scoring.evidence import Evidence, recall_within_budgets
from trufflebench.scoring.misses import kind_of_miss
from trufflebench.scoring.ranking import RANKS_GRADED, ndcg_at_10, ranking_scores, spans_matched_by
from trufflebench.scoring.replies import (
    Excerpt,
    Exchange,
    Failure,
    Page,
    location_of,
)
from trufflebench.scoring.usage import Usage, limits_exceeded, total, usage_of
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.task import Label, Limits, Task
from trufflebench.workloads.attempt_grading import declined_by
from trufflebench.workloads.retrieval.summary import (
    MissedSpan,
    TaskRow,
    TaskStatus,
)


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
        # A query can match the name of an image. Refusing to show such a file is not a fault.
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
            **_task_fields(task),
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


def ungraded_row(task: Task, status: TaskStatus, reason: str | None) -> TaskRow:
    return TaskRow(**_task_fields(task), status=status, reason=reason)


def _task_fields(task: Task) -> dict[str, Any]:
    return {
        "task_id": task.id,
        "corpus": task.corpus,
        "language": task.language or None,
        "category": task.category,
        "relevant_total": len(task.labels),
    }


def _status(exceeded: list[str], page: Page | None, failures: list[Failure]) -> TaskStatus:
    if exceeded:
        return "incomplete"
    if page is None:
        return "unavailable"
    return "error" if failures else "ok"
